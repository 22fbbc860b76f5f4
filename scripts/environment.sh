# Sourced by the other scripts: makes a virtual environment, or reuses the one that is there.
#
#   use_environment DIRECTORY [DEPENDENCY_GROUP...]
#
# With groups it installs every extra too. $PYTHON chooses the interpreter. DBIMPORT_VENV names an environment of your
# own, which is used as it is.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

install_into() (
  local python=$1/bin/python
  shift
  cd "$root"
  [ $# -gt 0 ] || exec "$python" -m pip install --quiet --editable .
  # pip takes twice as long over the groups, and backtracks without end between s3fs and moto.
  "$python" -m pip install --quiet uv
  UV_NATIVE_TLS=1 "$python" -m uv pip install --quiet --python "$python" --editable '.[all]' "${@/#/--group=}"
)

use_environment() {
  local venv=$root/$1 wanted
  shift
  if [ -n "${DBIMPORT_VENV:-}" ]; then
    export PATH="$DBIMPORT_VENV/bin:$PATH"
    return
  fi
  wanted=$(cat "$root/pyproject.toml" "$root/setup.py" "$root"/dbimport/native/kernel/* <(echo "$root $*") | cksum)
  if [ "$(cat "$venv/installed" 2>/dev/null)" != "$wanted" ]; then
    echo "Installing into $venv" >&2
    [ -x "$venv/bin/pip" ] || "${PYTHON:-python3}" -m venv "$venv"
    install_into "$venv" "$@" >&2
    echo "$wanted" >"$venv/installed"
  fi
  export PATH="$venv/bin:$PATH"
  # As an install would. Under PYTHONDONTWRITEBYTECODE, every command would otherwise compile the package again.
  python -m compileall -q "$root/dbimport"
}
