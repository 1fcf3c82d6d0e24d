# For install scripts to source: other people's packages, in environments of their own under .venv-peers/.
# An environment whose packages have not changed is left alone, so a second run takes no time.

peers="$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)/.venv-peers"
python="${PYTHON:-python3}"
mkdir -p "$peers"

python_peer() {
    "$python" -m venv --without-pip "$1"
    "$python" -m pip --python "$1/bin/python" install -qq --disable-pip-version-check --no-compile "${@:2}"
}

node_peer() {
    npm install --prefix "$1" --silent --no-audit --no-fund --no-package-lock --ignore-scripts "${@:2}"
}

# ensure INSTALLER NAME PACKAGE...
ensure() {
    local folder="$peers/$2" packages="${*:3}"
    [[ -f "$folder/installed" && "$(<"$folder/installed")" == "$packages" ]] && return
    rm -rf "$folder"
    "$1" "$folder" "${@:3}"
    echo "$packages" >"$folder/installed"
    echo "installed $packages"
}

# The seal is tested with uv, and the corpus is installed with it.
ensure_uv() {
    ensure python_peer uv 'uv==0.14.0'
}

# as_of FOLDER DATE PACKAGE...
# An old release often breaks on today's dependencies, so each gets those of its day. Only uv can do that.
as_of() {
    "$python" -m venv --without-pip "$1"
    "$peers/uv/bin/uv" pip install --quiet --python "$1/bin/python" --exclude-newer "$2" "${@:3}"
}

# Wait for every `ensure ... & jobs+=($!)`, and fail if one did.
jobs=()
await_jobs() {
    local status=0
    for job in "${jobs[@]}"; do wait "$job" || status=1; done
    return "$status"
}
