"""Order across queues, with stand-ins that note who waits for whom."""

from concurrent.futures import ThreadPoolExecutor

from scry._backends.base import Allocation, Span
from scry._runtime.queues.ordering import Ordering


class Noting:
    def __init__(self):
        self.work = 0
        self.waits = []

    def mark(self):
        return self.work

    def wait_for(self, mark):
        self.waits.append(mark)


def test_a_stream_follows_a_call_that_began_before_tracking_did():
    main, stream = Noting(), Noting()
    ordering = Ordering(main)

    def issue():
        spans = [Span(Allocation(None, 0, 4), 0, 4)]
        ordering.before(stream, (), spans)
        ordering.after(stream, (), spans)

    with ThreadPoolExecutor(1) as other:
        other.submit(issue).result()
    main.work += 1  # This thread's upload, which was under way meanwhile, ends untracked.
    issue()
    issue()
    assert stream.waits == [0, 1]


def test_imports_of_the_same_memory_are_ordered_by_address():
    main, first, second = Noting(), Noting(), Noting()
    ordering = Ordering(main)

    def write(queue, base, offset):
        spans = [Span(Allocation(None, offset, 256, base), offset, 256)]
        ordering.before(queue, (), spans)
        ordering.after(queue, (), spans)

    first.work = "first"
    write(first, 1024, 128)
    write(second, 1280, 128)
    assert "first" not in second.waits
    write(second, 1280, 0)
    assert "first" in second.waits
