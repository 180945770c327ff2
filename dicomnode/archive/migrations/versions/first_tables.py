"""Create the tables."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "audit",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("who", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("patient_id", sa.Text(), nullable=True),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_audit")),
    )
    op.create_index(op.f("ix_audit_patient_id"), "audit", ["patient_id"], unique=False)
    op.create_table(
        "entries",
        sa.Column("peer", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("patient_id", sa.Text(), nullable=False),
        sa.Column("traits", sa.Text(), nullable=False),
        sa.Column("changed_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("peer", "key", name=op.f("pk_entries")),
    )
    op.create_index(op.f("ix_entries_changed_at"), "entries", ["changed_at"], unique=False)
    op.create_index(op.f("ix_entries_patient_id"), "entries", ["patient_id"], unique=False)
    op.create_table(
        "inquiries",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("peer", sa.Text(), nullable=False),
        sa.Column("transaction_uid", sa.Text(), nullable=False),
        sa.Column("objects", sa.Text(), nullable=False),
        sa.Column("asked_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_inquiries")),
    )
    op.create_index(op.f("ix_inquiries_peer"), "inquiries", ["peer"], unique=False)
    op.create_table(
        "jobs",
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=True),
        sa.Column("queued", sa.Boolean(), nullable=False),
        sa.Column("running", sa.Boolean(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("error", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("kind", "subject", name=op.f("pk_jobs")),
    )
    op.create_index(op.f("ix_jobs_due_at"), "jobs", ["due_at"], unique=False)
    op.create_table(
        "nodes",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_nodes")),
    )
    op.create_table(
        "objects",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("uid", sa.Text(), nullable=False),
        sa.Column("study_uid", sa.Text(), nullable=False),
        sa.Column("series_uid", sa.Text(), nullable=False),
        sa.Column("is_image", sa.Boolean(), nullable=False),
        sa.Column("problem", sa.Text(), nullable=True),
        sa.Column("header", sa.Text(), nullable=False),
        sa.Column("received_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("digest", name=op.f("pk_objects")),
    )
    op.create_index(
        "ix_objects_problem",
        "objects",
        ["received_at"],
        unique=False,
        sqlite_where=sa.text("problem IS NOT NULL"),
        postgresql_where=sa.text("problem IS NOT NULL"),
    )
    op.create_index(op.f("ix_objects_series_uid"), "objects", ["series_uid"], unique=False)
    op.create_index(op.f("ix_objects_study_uid"), "objects", ["study_uid"], unique=False)
    op.create_index(op.f("ix_objects_uid"), "objects", ["uid"], unique=False)
    op.create_table(
        "patients",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("patient_id", sa.Text(), nullable=False),
        sa.Column("held", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_patients")),
        sa.UniqueConstraint("patient_id", name=op.f("uq_patients_patient_id")),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "ix_patients_held",
        "patients",
        ["id"],
        unique=False,
        sqlite_where=sa.text("held IS NOT NULL"),
        postgresql_where=sa.text("held IS NOT NULL"),
    )
    op.create_table(
        "site",
        sa.Column("id", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_site")),
    )
    op.create_table(
        "steps",
        sa.Column("uid", sa.Text(), nullable=False),
        sa.Column("study_uid", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("instances", sa.Text(), nullable=False),
        sa.Column("changed_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("uid", "study_uid", name=op.f("pk_steps")),
    )
    op.create_index(op.f("ix_steps_changed_at"), "steps", ["changed_at"], unique=False)
    op.create_index(op.f("ix_steps_study_uid"), "steps", ["study_uid"], unique=False)
    op.create_table(
        "studies",
        sa.Column("uid", sa.Text(), nullable=False),
        sa.Column("patient_id", sa.Text(), nullable=False),
        sa.Column("patient_name", sa.Text(), nullable=False),
        sa.Column("date", sa.Date(), nullable=True),
        sa.Column("objects", sa.Integer(), nullable=False),
        sa.Column("images", sa.Integer(), nullable=False),
        sa.Column("outlines", sa.Integer(), nullable=False),
        sa.Column("last_arrival", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("uid", name=op.f("pk_studies")),
    )
    op.create_index(op.f("ix_studies_last_arrival"), "studies", ["last_arrival"], unique=False)
    op.create_index(op.f("ix_studies_patient_id"), "studies", ["patient_id"], unique=False)
    op.create_table(
        "titles",
        sa.Column("study_uid", sa.Text(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("study_uid", "title", name=op.f("pk_titles")),
    )
    op.create_table(
        "users",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("password_hash", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_users")),
    )
    op.create_table(
        "adopted",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("patient", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["digest"], ["objects.digest"], name=op.f("fk_adopted_digest")),
        sa.ForeignKeyConstraint(["patient"], ["patients.id"], name=op.f("fk_adopted_patient")),
        sa.PrimaryKeyConstraint("digest", name=op.f("pk_adopted")),
    )
    op.create_index(op.f("ix_adopted_patient"), "adopted", ["patient"], unique=False)
    op.create_table(
        "bars",
        sa.Column("patient", sa.Integer(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("measure", sa.Text(), nullable=False),
        sa.Column("percent", sa.Integer(), nullable=False),
        sa.Column("response", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["patient"], ["patients.id"], name=op.f("fk_bars_patient")),
        sa.PrimaryKeyConstraint("patient", "number", "measure", name=op.f("pk_bars")),
    )
    op.create_index("ix_bars_measure", "bars", ["measure", "percent", "response"], unique=False)
    op.create_table(
        "corrections",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("patient", sa.Integer(), nullable=False),
        sa.Column("correction", sa.Text(), nullable=False),
        sa.Column("undone_by", sa.Text(), nullable=True),
        sa.Column("undone_at", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(["patient"], ["patients.id"], name=op.f("fk_corrections_patient")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_corrections")),
    )
    op.create_index(op.f("ix_corrections_patient"), "corrections", ["patient"], unique=False)
    op.create_table(
        "courses",
        sa.Column("patient", sa.Integer(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("changed_at", sa.Double(), nullable=False),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.Column("sheets", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["patient"], ["patients.id"], name=op.f("fk_courses_patient")),
        sa.PrimaryKeyConstraint("patient", "number", name=op.f("pk_courses")),
    )
    op.create_index(op.f("ix_courses_changed_at"), "courses", ["changed_at"], unique=False)
    op.create_table(
        "used_series",
        sa.Column("uid", sa.Text(), nullable=False),
        sa.Column("patient", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["patient"], ["patients.id"], name=op.f("fk_used_series_patient")),
        sa.PrimaryKeyConstraint("uid", "patient", name=op.f("pk_used_series")),
    )
    op.create_index(op.f("ix_used_series_patient"), "used_series", ["patient"], unique=False)
    op.create_table(
        "unissued",
        sa.Column("patient", sa.Integer(), nullable=False),
        sa.Column("job", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["patient"], ["patients.id"], name=op.f("fk_unissued_patient")),
        sa.PrimaryKeyConstraint("patient", "job", "number", name=op.f("pk_unissued")),
    )
    op.create_table(
        "identities",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("patient", sa.Integer(), nullable=False),
        sa.Column("outline_key", sa.Text(), nullable=False),
        sa.Column("tracking_uid", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["patient"], ["patients.id"], name=op.f("fk_identities_patient")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_identities")),
        sa.UniqueConstraint("patient", "outline_key", name=op.f("uq_identities_patient")),
    )
    op.create_table(
        "matchings",
        sa.Column("patient", sa.Integer(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("made_by", sa.Text(), nullable=False),
        sa.Column("answer", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["patient"], ["patients.id"], name=op.f("fk_matchings_patient")),
        sa.PrimaryKeyConstraint("patient", "key", name=op.f("pk_matchings")),
    )
    op.create_table(
        "features",
        sa.Column("patient", sa.Integer(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("made_by", sa.Text(), nullable=False),
        sa.Column("answer", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["patient"], ["patients.id"], name=op.f("fk_features_patient")),
        sa.PrimaryKeyConstraint("patient", "key", name=op.f("pk_features")),
    )
    op.create_table(
        "outlines",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("patient", sa.Integer(), nullable=False),
        sa.Column("changes", sa.Integer(), nullable=False),
        sa.Column("measured_at", sa.Integer(), nullable=True),
        sa.Column("measured_by", sa.Text(), nullable=True),
        sa.Column("measurement", sa.LargeBinary(), nullable=True),
        sa.Column("failure", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["digest"], ["objects.digest"], name=op.f("fk_outlines_digest")),
        sa.ForeignKeyConstraint(["patient"], ["patients.id"], name=op.f("fk_outlines_patient")),
        sa.PrimaryKeyConstraint("digest", name=op.f("pk_outlines")),
    )
    op.create_index(
        "ix_outlines_failure",
        "outlines",
        ["patient", "digest"],
        unique=False,
        sqlite_where=sa.text("failure IS NOT NULL"),
        postgresql_where=sa.text("failure IS NOT NULL"),
    )
    op.create_index(op.f("ix_outlines_patient"), "outlines", ["patient"], unique=False)
    op.create_table(
        "results",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("patient", sa.Integer(), nullable=False),
        sa.Column("report_study_uid", sa.Text(), nullable=False),
        sa.Column("study_digest", sa.Text(), nullable=False),
        sa.Column("slot", sa.Integer(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("uid", sa.Text(), nullable=False),
        sa.Column("sop_class_uid", sa.Text(), nullable=False),
        sa.Column("study_uid", sa.Text(), nullable=False),
        sa.Column("series_uid", sa.Text(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("issued_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["patient"], ["patients.id"], name=op.f("fk_results_patient")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_results")),
        sa.UniqueConstraint("series_uid", "revision", name=op.f("uq_results_series_uid")),
        sa.UniqueConstraint("uid", name=op.f("uq_results_uid")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_results_patient"), "results", ["patient"], unique=False)
    op.create_index(op.f("ix_results_study_digest"), "results", ["study_digest"], unique=False)
    op.create_table(
        "searches",
        sa.Column("patient", sa.Integer(), nullable=False),
        sa.Column("sought", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("issuer", sa.Text(), nullable=False),
        sa.Column("birth_date", sa.Text(), nullable=False),
        sa.Column("sex", sa.Text(), nullable=False),
        sa.Column("date", sa.Date(), nullable=True),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("failing_since", sa.Double(), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("remark", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["patient"], ["patients.id"], name=op.f("fk_searches_patient")),
        sa.PrimaryKeyConstraint("patient", "sought", "key", name=op.f("pk_searches")),
    )
    op.create_index(op.f("ix_searches_state"), "searches", ["state"], unique=False)
    op.create_table(
        "sessions",
        sa.Column("token_hash", sa.Text(), nullable=False),
        sa.Column("user_name", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["user_name"], ["users.name"], name=op.f("fk_sessions_user_name")),
        sa.PrimaryKeyConstraint("token_hash", name=op.f("pk_sessions")),
    )
    op.create_table(
        "terms",
        sa.Column("patient", sa.Integer(), nullable=False),
        sa.Column("term", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["patient"], ["patients.id"], name=op.f("fk_terms_patient")),
        sa.PrimaryKeyConstraint("patient", "term", name=op.f("pk_terms")),
    )
    op.create_index("ix_terms_term", "terms", ["term", "patient"], unique=False)
    op.create_table(
        "deliveries",
        sa.Column("result", sa.Integer(), nullable=False),
        sa.Column("destination", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("detail", sa.Text(), nullable=True),
        sa.Column("tried_at", sa.Double(), nullable=True),
        sa.Column("batch", sa.Text(), nullable=True),
        sa.Column("misses", sa.Integer(), nullable=True),
        sa.Column("due_at", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(["result"], ["results.id"], name=op.f("fk_deliveries_result")),
        sa.PrimaryKeyConstraint("result", "destination", name=op.f("pk_deliveries")),
    )
    op.create_index(op.f("ix_deliveries_batch"), "deliveries", ["batch"], unique=False)
    op.create_index(op.f("ix_deliveries_state"), "deliveries", ["state"], unique=False)
    op.create_table(
        "watches",
        sa.Column("uid", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["digest"], ["outlines.digest"], name=op.f("fk_watches_digest")),
        sa.PrimaryKeyConstraint("uid", "digest", name=op.f("pk_watches")),
    )
    op.create_index(op.f("ix_watches_digest"), "watches", ["digest"], unique=False)
