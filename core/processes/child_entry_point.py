"""The module that a child process runs, with the arguments `module:function HANDLE...`."""

import os
import pkgutil
import sys

if sys.platform == "win32":
    from vptz.core.processes.windows import attach_to_parent
else:
    from vptz.core.processes.posix import attach_to_parent

if __name__ == "__main__":
    entry, *handles = sys.argv[1:]
    del sys.argv[1:]  # a tracker's module may parse the command line
    connection, memory = attach_to_parent(handles)
    function = pkgutil.resolve_name(entry)
    parent_sys_path = os.environ["VPTZ_PATH"].split(os.pathsep)
    sys.path += [directory for directory in parent_sys_path if directory not in sys.path]
    function(connection, memory)
