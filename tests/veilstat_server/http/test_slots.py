import asyncio
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from veilstat_server.http.slots import Slots

NAMES = st.sampled_from([client + number for client in "abcde" for number in "123"])


class Requests:
    """Each holds its slot until it is cancelled."""

    def __init__(self, slots):
        self.slots, self.tasks, self.running = slots, {}, []

    async def _hold(self, name):
        async with self.slots.held_by(name[0]):
            self.running.append(name)
            try:
                await asyncio.Event().wait()
            finally:
                self.running.remove(name)

    async def toggle(self, *names):
        for name in names:
            if task := self.tasks.pop(name, None):
                task.cancel()
            else:
                self.tasks[name] = asyncio.create_task(self._hold(name))
        for _ in range(10):
            await asyncio.sleep(0)
        return sorted(self.running)


def test_a_slot_goes_to_the_client_that_holds_the_fewest():
    async def check():
        requests = Requests(Slots(shared=2, reserved=1))
        assert await requests.toggle("a1", "a2", "a3") == ["a1", "a2"]
        assert await requests.toggle("b1", "b2", "c1") == ["a1", "a2", "b1"]
        assert await requests.toggle("a1") == ["a2", "b1", "c1"]
        assert await requests.toggle("b1") == ["a2", "b2", "c1"]
        assert await requests.toggle("b2", "c1") == ["a2", "a3"]

    asyncio.run(check())


@given(st.lists(st.lists(NAMES, max_size=4), max_size=12))
def test_no_slot_is_lost_or_lent_twice_whoever_hangs_up(rounds):
    async def check():
        slots = Slots(shared=2, reserved=2)
        requests = Requests(slots)
        for names in rounds:
            running = await requests.toggle(*names)
            held = Counter(name[0] for name in running)
            assert slots.in_use == len(running) <= 4
            assert max(held.values(), default=0) <= 2
            assert len(running) == 4 or held.keys() == {name[0] for name in requests.tasks}
        await requests.toggle(*list(requests.tasks))
        assert slots.in_use == 0

    asyncio.run(check())
