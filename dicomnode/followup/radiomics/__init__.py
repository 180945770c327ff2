"""From outlined lesions to their radiomic features, delta features and scores."""
