"""What to do, on this platform, when OpenGL is missing or is not on the CUDA device."""

import os
import platform
import sys

NO_EGL = (
    "install libEGL and libOpenGL (Debian and Ubuntu: apt install libegl1 libopengl0 "
    "libegl-mesa0); in a container, add graphics to NVIDIA_DRIVER_CAPABILITIES"
)
SEVERAL_GPUS = "with several GPUs, give --device the one that drives the screen"


def no_window() -> str:
    """Return the remedy for a window that cannot be opened."""
    match platform.system():
        case "Windows":
            return "install the graphics driver from the GPU's maker: Windows' own has OpenGL 1.1"
        case "Darwin":
            return "run it as the user who is logged in at the Mac's screen"
    return (
        "run it on a desktop with OpenGL 3.3 (Debian and Ubuntu: apt install libgl1 libglx-mesa0 "
        "libgl1-mesa-dri), or add --serve to see it in a browser"
    )


def opengl_elsewhere() -> str:
    """Return the remedy for OpenGL that is not on the CUDA device."""
    if platform.system() == "Windows":
        # A virtual environment's python.exe only starts this one, whose setting is what counts.
        python = getattr(sys, "_base_executable", sys.executable)
        return (
            f"on a hybrid laptop, add {python} in Settings > System > Display > Graphics, and "
            f"choose High performance; {SEVERAL_GPUS}"
        )
    if "microsoft" in platform.release().lower():
        return "WSL2 has no CUDA-OpenGL interop; use the copy, or run on Windows itself"
    host = os.environ.get("DISPLAY", "").partition(":")[0]
    if host not in ("", "unix") or "SSH_CONNECTION" in os.environ:
        return "over remote X, OpenGL is not on this GPU; use --serve, or --headless"
    return (
        "on a hybrid laptop, run with __NV_PRIME_RENDER_OFFLOAD=1 "
        f"__GLX_VENDOR_LIBRARY_NAME=nvidia; {SEVERAL_GPUS}"
    )
