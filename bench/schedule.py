"""How long a command would take on more cores than there are. What it gives are projections.

    python bench/schedule.py 16 predict model shards/ -o scored/

The command runs once, told that it has that many cores, so its windows and queues are as deep as
they would be there. Each job of `fastlin/threads.py`, and the main thread, leaves a list of steps:
CPU time, jobs that it submits and jobs that it waits for. `replay` runs those lists on any number
of cores, and `check` compares a replay on two with a real run on two.

Time under the GIL is serial. At each tick of CPU time, a signal asks the running thread whether it
holds the GIL, so this is measured even inside NumPy, Arrow and system calls. Start-up is the CPU
time of the interpreter, imports and loading kernels, on whichever thread; it counts as serial too.

A replay knows nothing of memory's bandwidth, disks, locks, or the cost of passing the GIL on.
"""

import ctypes
import importlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict, deque
from concurrent.futures import Future
from contextlib import suppress
from itertools import count
from typing import NamedTuple

_ENOUGH_TICKS = 5  # A step with fewer takes the GIL's share in all such steps of its kind of job.

# A handler in Python would run only on the main thread, and only with the GIL.
_COUNT_TICK = """
declare i32 @PyGILState_Check()
declare ptr @pthread_getspecific(i32)

define void @count_tick(i32 %signal) {
    %ticks = call ptr @pthread_getspecific(i32 KEY)
    %is_unknown_thread = icmp eq ptr %ticks, null
    br i1 %is_unknown_thread, label %done, label %count
count:
    %holds_gil = call i32 @PyGILState_Check()
    %counter = getelementptr i64, ptr %ticks, i32 %holds_gil
    atomicrmw add ptr %counter, i64 1 monotonic
    br label %done
done:
    ret void
}
"""


class Ticks:
    """Counts each thread's ticks of CPU time without the GIL, and with it."""

    def __init__(self):
        from llvmlite import binding as llvm

        self._libc = ctypes.PyDLL(None)
        self._key = ctypes.c_uint()
        self._counters = []  # They outlive their threads, which a tick may find ending.
        self._libc.pthread_key_create(ctypes.byref(self._key), None)
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        code = llvm.parse_assembly(_COUNT_TICK.replace("KEY", str(self._key.value)))
        machine = llvm.Target.from_default_triple().create_target_machine()
        self._engine = llvm.create_mcjit_compiler(code, machine)
        handler = ctypes.c_void_p(self._engine.get_function_address("count_tick"))
        self._libc.signal(signal.SIGPROF, handler)
        signal.setitimer(signal.ITIMER_PROF, 0.001, 0.001)

    def of_this_thread(self):
        counters = (ctypes.c_int64 * 2)()
        self._counters.append(counters)
        self._libc.pthread_setspecific(self._key, counters)
        return counters

    def stop(self):
        signal.setitimer(signal.ITIMER_PROF, 0)


class _Thread(threading.local):
    def __init__(self, ticks):
        self.ticks = ticks.of_this_thread()
        self.since = 0.0  # The CPU time up to which its steps are written down.
        self.job = self.last_finished = None
        self.is_starting_up = False


class Recorder:
    """Job 0 is the main thread. A job that its caller takes over is still a job of its own."""

    def __init__(self):
        self.ticks = Ticks()
        self.jobs = {0: {"kind": "main", "steps": []}}
        self.start_up = [time.thread_time()]
        self._numbers = count(1)
        self._thread = _Thread(self.ticks)
        self._thread.job = 0
        self._thread.since = time.thread_time()

    def note(self, *event):
        """Write down this thread's work since its last event, and then this one."""
        thread = self._thread
        now = time.thread_time()
        if thread.is_starting_up:
            self.start_up.append(now - thread.since)
        elif thread.job is not None:
            self.jobs[thread.job]["steps"].append(("work", now - thread.since, *thread.ticks))
        if event and thread.job is not None:
            self.jobs[thread.job]["steps"].append(event)
        thread.ticks[:] = 0, 0
        thread.since = time.thread_time()

    def _submitted(self, function, item, pool, imap=None):
        number = next(self._numbers)
        named = item if function is next else getattr(function, "func", function)
        kind = getattr(named, "__qualname__", type(named).__name__)
        self.jobs[number] = {"kind": kind, "steps": [], "imap": imap}
        self.jobs[number] |= {"pool": pool.number, "threads": pool.threads}
        self.note("submit", number)

        def job(*arguments, **options):
            thread = self._thread
            self.note()
            caller, thread.job = thread.job, number
            try:
                return function(*arguments, **options)
            finally:
                self.note()
                thread.job = caller
                thread.last_finished = number

        job.is_recorded = True
        return job

    def watch_jobs(self):
        from fastlin.threads import _Job, _Pool

        @_around(_Pool, "__init__")
        def _(original, pool, threads, name):
            pool.number = next(self._numbers)
            pool.threads = threads
            original(pool, threads, name)

        @_around(_Job, "__init__")
        def _(original, job, pool, function, item):
            original(job, pool, self._submitted(function, item, pool, id(function)), item)

        @_around(_Pool, "submit")
        def _(original, pool, function, *arguments, **options):
            if not hasattr(getattr(function, "func", None), "is_recorded"):
                function = self._submitted(function, arguments and arguments[0], pool)
            return original(pool, function, *arguments, **options)

        @_around(Future, "set_result")
        def _(original, future, result):
            future.job = self._thread.last_finished
            original(future, result)

        @_around(Future, "result")
        def _(original, future, timeout=None):
            result = original(future, timeout)
            self.note("wait", future.job)
            return result

    def watch_start_up(self):
        def starting_up(original, *arguments, **options):
            thread = self._thread
            if thread.is_starting_up:
                return original(*arguments, **options)
            self.note()
            thread.is_starting_up = True
            try:
                return original(*arguments, **options)
            finally:
                self.note()
                thread.is_starting_up = False

        _around(importlib._bootstrap, "_find_and_load")(starting_up)
        from numba.core.dispatcher import Dispatcher

        _around(Dispatcher, "_compile_for_args")(starting_up)
        _around(Dispatcher, "compile")(starting_up)


def _around(owner, name):
    """Put a function in the place of another, which it gets as its first argument."""

    def replace(wrapper):
        original = getattr(owner, name)
        setattr(owner, name, lambda *given, **options: wrapper(original, *given, **options))

    return replace


def _record_here(path, cores, *command):
    import gc

    gc.disable()  # As the command line does, in effect, before its imports.
    recorder = Recorder()
    recorder.watch_start_up()
    import fastlin.machine

    fastlin.machine.usable_cores = lambda: int(cores)
    recorder.watch_jobs()
    from fastlin.cli import main

    gc.enable()
    sys.argv[1:] = command
    try:
        main()
    finally:
        recorder.note()
        recorder.ticks.stop()
        with open(path, "w") as file:
            json.dump([sum(recorder.start_up), list(recorder.jobs.items())], file)


class Record(NamedTuple):
    start_up: float  # Seconds.
    jobs: dict  # A step of work is ("work", seconds with the GIL, seconds without).

    def profile(self):
        """For each kind of job, its seconds of CPU time and those of them that hold the GIL."""
        seconds, with_gil = Counter(), Counter()
        for job in self.jobs.values():
            for _, held, free in (step for step in job["steps"] if step[0] == "work"):
                seconds[job["kind"]] += held + free
                with_gil[job["kind"]] += held
        return {kind: (total, with_gil[kind]) for kind, total in seconds.most_common()}


def record(cores, *command):
    with tempfile.NamedTemporaryFile("r") as file:
        arguments = __file__, "--record", file.name, cores, *command
        subprocess.run([sys.executable, *map(str, arguments)], check=True, stdout=subprocess.PIPE)
        start_up, jobs = json.load(file)
    jobs = dict(jobs)
    _split_by_gil(jobs.values())
    return Record(start_up, jobs)


def _split_by_gil(jobs):
    work = [(job["kind"], step) for job in jobs for step in job["steps"] if step[0] == "work"]
    all_free, all_held = Counter(), Counter()
    for kind, (_, _, free, held) in work:
        if free + held < _ENOUGH_TICKS:
            all_free[kind] += free
            all_held[kind] += held
    for kind, step in work:
        _, seconds, free, held = step
        if free + held < _ENOUGH_TICKS:
            free, held = all_free[kind], all_held[kind]
        share = held / (free + held) if free + held else 1
        step[1:] = seconds * share, seconds * (1 - share)


class _Replay:
    """A thread is a generator of what it needs next: CPU time, or the end of a job."""

    def __init__(self, jobs):
        self._jobs = jobs
        self._finished = set()
        self._queues = defaultdict(deque)  # By pool, the jobs that no thread has taken.
        self._busy = Counter()  # By pool, its threads that have a job.
        self._waiting = defaultdict(list)  # By job, the threads that wait for it.
        self._ready = deque([self._run(0)])

    def _run(self, number):
        for action, *details in self._jobs[number]["steps"]:
            if action == "work":
                yield "with GIL", details[0]
                yield "without GIL", details[1]
            elif action == "submit":
                self._submit(*details)
            else:
                yield from self._wait(*details)
        self._finished.add(number)
        self._ready += self._waiting.pop(number, [])

    def _submit(self, number):
        job = self._jobs[number]
        self._queues[job["pool"]].append(number)
        if self._busy[job["pool"]] < job["threads"]:
            self._busy[job["pool"]] += 1
            self._ready.append(self._serve(job["pool"]))

    def _serve(self, pool):
        while self._queues[pool]:
            yield from self._run(self._queues[pool].popleft())
        self._busy[pool] -= 1

    def _wait(self, number):
        """The caller of `imap` takes its jobs from the queue, instead of waiting."""
        imap = self._jobs[number]["imap"]
        queue = self._queues[self._jobs[number]["pool"]]
        while number not in self._finished:
            own = next((it for it in queue if imap and self._jobs[it]["imap"] == imap), None)
            if own is None:
                yield "job", number
            else:
                queue.remove(own)
                yield from self._run(own)

    def seconds(self, cores):
        """Threads share the cores equally, and all that need the GIL count as one."""
        clock = 0
        running = {"with GIL": {}, "without GIL": {}}  # Each thread's seconds still to go.
        while True:
            while self._ready:
                thread = self._ready.popleft()
                with suppress(StopIteration):
                    need, amount = next(thread)
                    if need == "job":
                        self._waiting[amount].append(thread)
                    else:
                        running[need][thread] = amount
            if 0 in self._finished:
                return clock
            held, free = running.values()
            speed = min(1, cores / (len(free) + bool(held)))
            groups = [(held, speed / max(1, len(held))), (free, speed)]
            step = min(left / rate for group, rate in groups for left in group.values())
            clock += step
            for group, rate in groups:
                for thread in list(group):
                    group[thread] -= step * rate
                    if group[thread] < 1e-12:
                        del group[thread]
                        self._ready.append(thread)


class Projection(NamedTuple):
    with_start_up: float  # Seconds.
    without_start_up: float


def replay(recorded, cores):
    seconds = _Replay(recorded.jobs).seconds(cores)
    return Projection(recorded.start_up + seconds, seconds)


def real_seconds(cores, *command):
    """Of the whole process, held to so many of this machine's cores."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "fastlin", *map(str, command)],
        check=True,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
    )
    return time.perf_counter() - start


def check(*command, before=lambda: None):
    """The replay of a record for two cores, and a real run on two. `before` precedes each run."""
    before()
    replayed = replay(record(2, *command), 2).with_start_up
    before()
    real = real_seconds(2, *command)
    return {"two cores, replayed": replayed, "two cores, real": real}


def project(cores, *command, before=lambda: None):
    """A row for a table: seconds, and how many times as fast as a real run on one core."""
    before()
    one = real_seconds(1, *command)
    before()
    recorded = record(cores, *command)
    projected = replay(recorded, cores)
    return {
        "one core, real": one,
        **check(*command, before=before),
        "start-up": recorded.start_up,
        f"{cores} cores, projected": projected.with_start_up,
        "x one core": one / projected.with_start_up,
        "x one core, without start-up": (one - recorded.start_up) / projected.without_start_up,
    }


def _show(cores, *command):
    recorded = record(cores, *command)
    print(f"{'CPU s':>7} {'with GIL':>8}  kind of job")
    print(f"{recorded.start_up:7.3f} {recorded.start_up:8.3f}  start-up")
    for kind, (seconds, with_gil) in recorded.profile().items():
        print(f"{seconds:7.3f} {with_gil:8.3f}  {kind}")
    for each in 1, 2, int(cores):
        whole, rest = replay(recorded, each)
        print(f"Projected on {each} cores: {whole:.3f} s, or {rest:.3f} s without start-up")


if __name__ == "__main__":
    _record_here(*sys.argv[2:]) if sys.argv[1] == "--record" else _show(*sys.argv[1:])
