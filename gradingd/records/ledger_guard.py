"""Keeps a ledger open for writing, whatever happens to its file, and says what did happen."""

import sqlite3
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from gradingd.errors import InputError
from gradingd.records.budget import BYTES_PER_MB
from gradingd.records.ledger_file import LEDGER, connect_read_only, is_damage, prepare_for_writing

MAX_WAL_BYTES = 50 * BYTES_PER_MB  # with no reader in the way, it stays at about 4 MB
_SPARE_BYTES = 256 << 10
_CHECKPOINT_S = 2.0
_STEPS_BETWEEN_BEATS = 20_000
_REMEDIES = {
    sqlite3.SQLITE_BUSY: "Another program is writing to it: end that program.",
    sqlite3.SQLITE_FULL: "Check the disk's free space.",
    sqlite3.SQLITE_IOERR: "Check the disk's free space, and the kernel's log for faults.",
}
_ANY_REMEDY = "Check that the service may write there, and that the disk has free space."


class LedgerGuard:
    """A ledger that is removed or damaged is followed by a new one, and `replaced` tells of it."""

    def __init__(self, state_dir: Path) -> None:
        self.replaced: str | None = None
        self.held_up: str | None = None  # tells of a reader that makes the WAL grow
        self.meanwhile: Callable[[], None] | None = None  # called during a long upgrade
        self._path = state_dir / LEDGER
        self._files = [state_dir / f"{LEDGER}{ending}" for ending in ("", "-wal", "-shm")]
        self._spare = state_dir / "ledger.spare"
        self._connection: sqlite3.Connection | None = None
        self._inodes: list[int | None] = []
        self._checkpoint_s = 0.0

    def write(self, insert: Callable[[sqlite3.Connection], None]) -> None:
        """Do one transaction, or raise InputError with the cause and its remedy."""
        try:
            self._follow_files()
            try:
                self._write(insert)
            except sqlite3.Error as error:
                if not is_damage(error):
                    raise
                self._set_aside()
                self._write(insert)
        except (OSError, sqlite3.Error) as error:
            cause = getattr(error, "strerror", None) or error
            remedy = _REMEDIES.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, _ANY_REMEDY)
            raise InputError(f"{self._path} cannot be written: {cause}. {remedy}") from error

    def free_spare_room(self) -> None:
        """Give back a little room, so that the last rows or their gap fit on a full disk."""
        with suppress(OSError):
            self._spare.unlink()

    def close(self) -> None:
        """Leave the main file whole, so that it alone is a backup."""
        if self._connection:
            # The last writer to leave deletes the -wal and -shm files. An operator who may not
            # write here needs them to read while the service starts, so a reader leaves last.
            with closing(connect_read_only(self._path)) as reader:
                reader.execute("PRAGMA user_version")
                self._let_go()

    def _write(self, insert: Callable[[sqlite3.Connection], None]) -> None:
        self._connection = self._connection or self._open()
        with self._connection:
            insert(self._connection)
        self._watch_wal(self._connection)

    def _open(self) -> sqlite3.Connection:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(self._path, timeout=0.2)
        try:
            connection.set_progress_handler(self.meanwhile, _STEPS_BETWEEN_BEATS)
            prepare_for_writing(connection, self._path)
            connection.execute("PRAGMA user_version")  # so that all three files exist
        except BaseException:
            connection.close()
            raise
        self._inodes = self._present_inodes()
        with suppress(OSError):
            self._spare.write_bytes(bytes(_SPARE_BYTES))
        return connection

    def _let_go(self) -> None:
        """Move the WAL's rows into the main file, wherever that now is, and close it."""
        connection, self._connection = self._connection, None
        if connection:
            with closing(connection), suppress(sqlite3.Error):
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _present_inodes(self) -> list[int | None]:
        inodes = [path.stat().st_ino if path.exists() else None for path in self._files]
        emptied = inodes[0] and not self._path.stat().st_size
        return [None, *inodes[1:]] if emptied else inodes

    def _follow_files(self) -> None:
        """SQLite would go on writing to files that have no name any more."""
        if self._connection is None:
            return
        inodes = self._present_inodes()
        if inodes == self._inodes:
            return
        self._let_go()
        if inodes[0] != self._inodes[0]:
            for path, ours, present in zip(self._files, self._inodes, inodes, strict=True):
                if present == ours:  # another ledger must not inherit it
                    path.unlink(missing_ok=True)
            self.replaced = (
                f"{self._path} was removed or replaced at {time.strftime('%F %T')}, so reports "
                "may lack the fruit before that. Later fruit is being recorded. If it was a "
                "mistake, restore a backup in another folder."
            )

    def _set_aside(self) -> None:
        self._let_go()
        # By the minute, so that a failing disk is not filled with these.
        (folder := self._path.with_name(time.strftime("damaged-%Y%m%d-%H%M"))).mkdir()
        for path in filter(Path.exists, reversed(self._files)):
            path.rename(folder / path.name)
        self.replaced = (
            f"The ledger was damaged, so it is now in {folder}, and later fruit goes into a new "
            "one. Check the disk, and save the old rows with sqlite3's .recover command."
        )

    def _watch_wal(self, connection: sqlite3.Connection) -> None:
        if time.monotonic() < self._checkpoint_s:
            return
        self._checkpoint_s, self.held_up = time.monotonic() + _CHECKPOINT_S, None
        with suppress(OSError, sqlite3.Error):  # the rows are safe, and must not be stored again
            size_bytes = self._files[1].stat().st_size
            checkpoint = "PRAGMA wal_checkpoint(TRUNCATE)"
            if size_bytes > MAX_WAL_BYTES and connection.execute(checkpoint).fetchone()[0]:
                self.held_up = (
                    f"A program keeps a transaction open on the ledger, so {self._files[1]} has "
                    f"grown to {size_bytes // BYTES_PER_MB} MB and will fill the disk. End that "
                    f"program: fuser {self._path} names it."
                )
