"""The driver's session and the simulated PLC's program, joined by a bad network on a fake clock."""

from random import Random

from gradingd.config.attach import Plc
from gradingd.drivers.plc.registers import LONG_WRAP, UNKNOWN, Action, Command, Event, Kind, ahead
from gradingd.drivers.plc.session import PlcError, Session
from hwsim.plc.program import Inputs, Program

COUNTS_PER_MS = 40


class World:
    """It is the session's bus. With `trouble`, a scan may fall between any two registers."""

    def __init__(self, order="high_first", seed=0, first_count=0):
        self.settings = Plc(address="127.0.0.1", word_order=order)
        self.rng, self.trouble, self.is_plugged = Random(seed), 0.0, True
        self.now_ms, self.boot, self.first_count = 0, 0, first_count
        self.start_button = False
        self.accepted, self.fired, self.news, self.refused = [], [], [], []
        self.delayed = []  # writes that are stuck in a dead connection
        self.restart()
        self.session = self.new_session()

    def new_session(self):
        return Session(self, self.settings, lambda: self.now_ms * 1_000_000)

    def restart(self):
        self.boot += 1
        self.program = Program(self.boot, (1, 2), 7, self.settings.word_order)
        self.scan()

    @property
    def count(self):
        return (self.first_count + COUNTS_PER_MS * self.now_ms) % LONG_WRAP

    @property
    def clock_us(self):
        return (1000 * self.now_ms - 700_000) % LONG_WRAP  # it wraps early in every test

    @property
    def events(self):
        return [timed.event for news in self.news for timed in news.events]

    def command(self, fruit, in_ms=300, lane=1):
        at_count = (self.count + COUNTS_PER_MS * in_ms) % LONG_WRAP
        return Command(Action.FIRE, 1, lane, fruit, at_count, 60 + fruit % 7)

    def trigger(self, number):
        self.program.latch(Event(Kind.TRIGGER, 1, 0, number, self.count, self.clock_us))

    def scan(self):
        self.now_ms += 5
        for one in tuple(self.program.waiting.values()):
            if ahead(one.at_count, self.count) <= 0:
                self.fired.append(one.fruit)
                where = (one.line, one.lane, one.fruit, one.at_count)
                self.program.latch(Event(Kind.FIRED, *where, self.clock_us, UNKNOWN))
        inputs = Inputs(self.clock_us, self.count, 1000 * COUNTS_PER_MS, self.start_button)
        orders = self.program.scan(inputs)
        self.accepted += [(one, self.count) for one in orders if one.action == Action.FIRE]

    def wait(self, ms):
        """Let the PLC run alone."""
        for _ in range(ms // 5):
            self.scan()

    def run(self, ms, may_feed=(1,), session=None):
        session = session or self.session
        for _ in range(ms // 5):
            self.scan()
            self.news += filter(None, [session.poll()])
            session.flush(may_feed)
            self.refused += session.take_refused()

    def read(self, address, count):
        self._fail_perhaps()
        return [self.program.registers[place] for place in self._slowly(address, count)]

    def write(self, address, words):
        if self._befalls(0.2):
            self.delayed.append((address, words))
            raise PlcError("is slow.")
        self._fail_perhaps()
        for place in self._slowly(address, len(words), any_order=True):
            self.program.registers[place] = words[place - address]
            self._fail_perhaps(0.02)

    def _slowly(self, address, count, any_order=False):
        places = list(range(address, address + count))
        if any_order:
            self.rng.shuffle(places)
        for place in places:
            if self._befalls(0.05):
                self.scan()
            yield place

    def _befalls(self, chance):
        return self.rng.random() < chance * self.trouble

    def _fail_perhaps(self, chance=0.2):
        if not self.is_plugged or self._befalls(chance):
            raise PlcError("does not answer.")
