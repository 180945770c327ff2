#!/bin/sh
# Unpack the OHIF viewer, which the tests show results in, into .cache/ohif-VERSION.
# Where that is impossible, say so and succeed: the tests that need it skip.
set -u
cd "$(dirname "$0")/.." || exit

version=3.13.2
sha256=b189d3963bfc58e9394a9db8c7be75d07beb029ec211dbb126d47b62969dd3f1
folder=".cache/ohif-$version"

give_up() {
    echo "$1 Going on: the tests in a viewer will skip." >&2
    exit 0
}

[ ! -d "$folder" ] || exit 0
[ -e /usr/share/orthanc/plugins/libOrthancDicomWeb.so ] ||
    give_up "The OHIF viewer is of no use without the package orthanc-dicomweb."
command -v npm >/dev/null || give_up "There is no npm to fetch the OHIF viewer with."

echo "Fetching the OHIF viewer $version (50 MB) with npm into $folder."
mkdir -p .cache && scratch=$(mktemp -d .cache/fetching.XXXXXX) || exit
trap 'rm -rf "$scratch"' EXIT
archive="$scratch/ohif-app-$version.tgz"
npm pack --loglevel error --pack-destination "$scratch" "@ohif/app@$version" >/dev/null ||
    give_up "npm could not fetch it."
echo "$sha256  $archive" | sha256sum --check --status || give_up "Its checksum is not the known one."

# The first three name public servers, and tests/ohif.py serves its own. The tests need no AI tools.
tar --extract --gzip --file "$archive" --directory "$scratch" \
    --exclude app-config.js --exclude init-service-worker.js --exclude sw.js \
    --exclude ort package/dist || give_up "It could not be unpacked."
mv "$scratch/package/dist" "$folder"
