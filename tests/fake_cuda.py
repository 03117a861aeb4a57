"""A strict stand-in for the CUDA driver, over real OpenGL. It checks order and computes nothing.

Anything that a real driver would reject, or might crash on, goes into `faults`. So does anything
that would break a CUDA graph which another thread is capturing, while `capturing` is set.
"""

import ctypes
import threading
from itertools import count
from types import SimpleNamespace

from cuda.bindings import driver as real
from OpenGL import GL
from OpenGL.raw.GL.VERSION import GL_1_1

from sobelgl.engines.cuda import compile, driver, launch

Status = real.CUresult
RELAXED = real.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
PRIMARY = 7  # the context's handle
# These only change a thread's state, and still work after a fault.
STACK_CALLS = [f"cuCtx{verb}Current" for verb in ("Get", "Set", "Push", "Pop")]
STACK_CALLS += "cuThreadExchangeStreamCaptureMode", "cuStreamIsCapturing"
UNSAFE_IN_CAPTURE = "cuStreamSynchronize", "cuEventSynchronize", "cuMemAlloc", "cuMemFree", "free"


class Error(Exception):
    pass


class OutOfMemory(Error):
    pass


def buffer_size(name):
    before = GL.glGetIntegerv(GL.GL_COPY_READ_BUFFER)
    GL.glBindBuffer(GL.GL_COPY_READ_BUFFER, name)
    size = ctypes.c_int64()
    GL.glGetBufferParameteri64v(GL.GL_COPY_READ_BUFFER, GL.GL_BUFFER_SIZE, ctypes.byref(size))
    GL.glBindBuffer(GL.GL_COPY_READ_BUFFER, int(before))
    return size.value


def per_thread(name):
    return property(
        lambda fake: getattr(fake.thread, name), lambda fake, to: setattr(fake.thread, name, to)
    )


class FakeCuda:
    stack, pushed, unfinished = map(per_thread, ("stack", "pushed", "unfinished"))

    def __init__(self, monkeypatch, gl_status=Status.CUDA_SUCCESS):
        self.calls, self.faults = [], []
        self.failing = {}  # the number of a call, or its name, to the status that it fails with
        self.gl_status, self.shortfall = gl_status, 0
        self.retained, self.threads, self.events = 0, {}, {}
        self.registered, self.mapped, self.memory = {}, {}, {}
        self.detach_pushes = True  # as PyCUDA's does
        self.capturing, self.orders, self.launches = False, [], []
        self._numbers = count(1)
        self.bindings = bindings = SimpleNamespace(
            **{name: getattr(real, name) for name in dir(real) if name.startswith("CU")},
            **{name: self._bound(name) for name in dir(self) if name.startswith("cu")},
        )
        self.pycuda = pycuda = self._pycuda()
        monkeypatch.setattr(driver, "bindings", lambda: bindings)
        monkeypatch.setattr(driver, "pycuda", lambda: pycuda)
        monkeypatch.setattr(launch, "cubin", lambda *_: b"")
        monkeypatch.setattr(compile, "nvrtc_version", lambda: (13, 0))
        for name in (
            "glBufferData",
            "glDeleteBuffers",
            "glTexImage2D",
            "glTexSubImage2D",
            "glFinish",
        ):
            module = GL_1_1 if "Sub" in name else GL
            monkeypatch.setattr(module, name, self.watched(name, getattr(module, name)))

    @property
    def thread(self):
        new = SimpleNamespace(stack=[], pushed=[], unfinished=False, mode=0)
        return self.threads.setdefault(threading.current_thread(), new)

    def left_over(self):
        stacks = [thread.stack or thread.pushed or thread.mode for thread in self.threads.values()]
        held = self.retained, *stacks, self.registered, self.mapped, self.events
        return [thing for thing in held if thing]

    def require(self, condition, fault):
        if not condition:
            self.faults.append(fault)

    def _note(self, name):
        self.calls.append(name)
        unsafe = name in UNSAFE_IN_CAPTURE and self.thread.mode != RELAXED
        self.require(
            not (self.capturing and (unsafe or name == "cuCtxSynchronize")), f"{name} in capture"
        )
        return self.failing.get(len(self.calls) - 1) or self.failing.get(name)

    def _bound(self, name):
        def call(*args):
            status = None if name in STACK_CALLS else self._note(name)
            # A release that reports an earlier, asynchronous error has still released.
            if status and not any(word in name for word in ("Unmap", "Unregister", "Destroy")):
                return status, None, None
            outputs = getattr(self, name)(*args) or ()
            return self.gl_status if name == "cuGLGetDevices" else status or Status(0), *outputs

        return call

    def watched(self, name, function):
        def call(*args):
            self.calls.append(name)
            self.require(not self.mapped, f"{name} while mapped")
            if name == "glDeleteBuffers":
                self.require(
                    args[1][0] not in dict(self.registered.values()), "deleted, registered"
                )
            return function(*args)

        return call

    def cuDeviceGetCount(self):
        return (1,)

    def cuDriverGetVersion(self):
        return (13000,)

    def cuCtxGetCurrent(self):
        return (self.stack[-1] if self.stack else 0,)

    def cuCtxGetDevice(self):
        return (0,)

    def cuCtxPopCurrent(self):
        self.require(self.stack, "popped an empty stack")
        return (self.stack.pop(),)

    def cuCtxPushCurrent(self, context):
        self.stack.append(context)

    def cuCtxSetCurrent(self, context):
        self.stack[-1:] = [context] if context else []

    def cuThreadExchangeStreamCaptureMode(self, mode):
        old, self.thread.mode = self.thread.mode, mode
        return (old,)

    def cuStreamIsCapturing(self, stream):
        return (stream == self.capturing,)

    def cuModuleLoadData(self, code):
        self.require(self.stack, "loaded a module with no context")
        return (next(self._numbers),)

    def cuModuleGetFunction(self, module, name):
        return (module,)

    def cuModuleUnload(self, module):
        self.require(not self.unfinished or self.failing, "unloaded with work in flight")

    def cuLaunchKernel(self, function, *arguments):
        *_, stream, pointers, _ = arguments
        job = ctypes.c_void_p.from_address(pointers).value
        source, result = (ctypes.c_uint64 * 2).from_address(job)
        streams = [on for pointer, on in self.mapped.values() if result >> 32 == pointer >> 32]
        self.require(self.stack and source >> 32 << 32 in self.memory, "read freed memory")
        self.require(streams == [stream] or result in self.memory, "wrote unmapped")
        self.launches.append(stream)
        self.unfinished = True

    def cuCtxSynchronize(self):
        self.unfinished = False

    def cuStreamSynchronize(self, stream):
        self.unfinished = False

    def cuMemAlloc(self, size):
        self.memory[pointer := next(self._numbers) << 32] = size
        return (pointer,)

    def cuMemFree(self, pointer):
        del self.memory[pointer]
        self.unfinished = False

    def cuEventCreate(self, flags):
        event = next(self._numbers)
        self.events[event] = 0
        return (event,)

    def cuEventRecord(self, event, stream):
        self.require(self.stack and event in self.events, "recorded a lost event")
        self.events[event] = stream

    def cuEventSynchronize(self, event):
        self.require(event in self.events, "waited for a lost event")

    def cuStreamWaitEvent(self, stream, event, flags):
        self.require(self.events.get(event), "waited for an event that was never recorded")
        self.orders.append((self.events[event], stream, len(self.launches)))

    def cuEventDestroy(self, event):
        del self.events[event]

    def cuPointerGetAttribute(self, attribute, pointer):
        return (0,)

    def cuGLGetDevices(self, *_):
        return 1, [0]

    def cuMemcpyDtoHAsync(self, host, device, size, stream):
        self.require(self.memory[device] >= size, "copied past an allocation")
        ctypes.memset(host, 1, size)

    def cuMemcpyDtoDAsync(self, target, source, size, stream):
        self.require(min(self.memory[target], self.memory[source]) >= size, "copied too much")

    def cuGraphicsGLRegisterBuffer(self, name, flags):
        self.require(self.stack and buffer_size(name), "registered with no context or no storage")
        resource = next(self._numbers)
        self.registered[resource] = name, buffer_size(name)
        return (resource,)

    def cuGraphicsMapResources(self, _, resource, stream):
        name, size = self.registered[resource]
        self.require(self.stack and resource not in self.mapped, "208: already mapped")
        self.require(not self.unfinished or self.failing, "mapped with work in flight")
        self.require(buffer_size(name) == size, "205: reallocated while registered")
        self.mapped[resource] = next(self._numbers) << 32, stream

    def cuGraphicsResourceGetMappedPointer(self, resource):
        return self.mapped[resource][0], self.registered[resource][1] - self.shortfall

    def cuGraphicsUnmapResources(self, _, resource, stream):
        self.require(not self.unfinished or self.failing, "unmapped with work in flight")
        self.require(self.stack and self.mapped.pop(resource)[1] == stream, "unmapped elsewhere")

    def cuGraphicsUnregisterResource(self, resource):
        self.require(self.stack and resource not in self.mapped, "unregistered while mapped")
        self.require(not self.unfinished or self.failing, "unregistered with work in flight")
        self.require(GL.glIsBuffer(self.registered.pop(resource)[0]), "outlived its buffer")

    def _pycuda(self):
        def checked(name, action=lambda *_: None):
            def call(*args):
                if status := self._note(name):
                    raise (OutOfMemory if status == 2 else Error)(
                        f"{name} failed with {status.name}"
                    )
                self.require(self.pushed or name == "retain", f"{name} with no context")
                return action(*args)

            return call

        # PyCUDA keeps its own stack, and only the top of that on the driver's.
        def switch(change):
            if self.pushed:
                self.stack.pop()
            change()
            if self.pushed:
                self.stack.append(self.pushed[-1].handle)

        def context(handle):
            made = SimpleNamespace(handle=handle, detach=detach)
            made.push = lambda: switch(lambda: self.pushed.append(made))
            return made

        def retain():
            self.retained += 1
            return context(PRIMARY)

        def detach():
            self.calls.append("detach")
            self.retained -= 1
            self.stack += [PRIMARY] * self.detach_pushes
            self.require(self.retained or not self.registered, "a registration outlived CUDA")

        def allocate(size):
            class Allocation(int):
                def free(pointer):
                    self._note("free")
                    self.require(self.pushed and self.memory.pop(pointer), "freed out of context")

            pointer = Allocation(next(self._numbers) << 32)
            self.memory[pointer] = size
            return pointer

        class Copy:
            __call__ = staticmethod(checked("cuMemcpy2DAsync"))

            def set_dst_host(self, array):
                array[...] = 0

            def __getattr__(self, _):
                return lambda _: None

        return SimpleNamespace(
            Error=Error,
            MemoryError=OutOfMemory,
            make_context=context,
            DeviceMemoryPool=lambda: SimpleNamespace(allocate=allocate, stop_holding=lambda: None),
            Memcpy2D=Copy,
            mem_alloc=checked("cuMemAlloc", allocate),
            Stream=checked("cuStreamCreate", lambda _: SimpleNamespace(handle=9)),
            Device=lambda _: SimpleNamespace(
                retain_primary_context=checked("retain", retain), compute_capability=lambda: (9, 0)
            ),
            Context=SimpleNamespace(
                get_current=lambda: self.pushed[-1] if self.pushed else None,
                pop=lambda: switch(self.pushed.pop),
            ),
        )
