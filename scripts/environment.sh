# Sourced by the other scripts: makes a virtual environment, or reuses the one that is there.
#
#   use_environment DIRECTORY PIP_ARGUMENT...
#
# $PYTHON chooses the interpreter. DBIMPORT_VENV names an environment of your own, which is used as it is.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

use_environment() {
  local venv=$root/$1 wanted
  shift
  if [ -n "${DBIMPORT_VENV:-}" ]; then
    export PATH="$DBIMPORT_VENV/bin:$PATH"
    return
  fi
  wanted=$(cat "$root/pyproject.toml" "$root/setup.py" "$root"/dbimport/events/kernel/* <(echo "$root $*") | cksum)
  if [ "$(cat "$venv/installed" 2>/dev/null)" != "$wanted" ]; then
    echo "Installing into $venv" >&2
    [ -x "$venv/bin/pip" ] || "${PYTHON:-python3}" -m venv "$venv"
    (cd "$root" && "$venv/bin/python" -m pip install --quiet 'pip>=25.1' && "$venv/bin/python" -m pip install --quiet "$@") >&2
    echo "$wanted" >"$venv/installed"
  fi
  export PATH="$venv/bin:$PATH"
}
