"""A camera process's followers: one for each camera that many fruit pass."""

from gradingd.capture.images import Photo, Pixels
from gradingd.capture.rollers.carriers import CarrierFollower
from gradingd.capture.rollers.followed import Followed
from gradingd.capture.rollers.motion import MotionFollower
from gradingd.config.rollers import RollerRig
from gradingd.protocol.jobs import FollowJob

_Follower = CarrierFollower | MotionFollower


class Followers:
    """A follower that fails is not used again."""

    def __init__(self, density_g_cm3: float) -> None:
        self._density_g_cm3 = density_g_cm3
        self._followers: dict[int, tuple[int, _Follower]] = {}  # by camera, each with its track

    def follow(self, job: FollowJob, pixels: Pixels | None) -> list[Followed]:
        """Do a job, with its frame's flat pixels if it has one. Return what has left the view."""
        track, follower = self._followers.pop(job.camera, (None, None))
        if follower is None or track != job.track:
            follower = self._new_follower(job)
        if (frame := job.frame) and pixels is not None:
            image = pixels.reshape(frame.image.height, frame.image.width, 3)
            if isinstance(follower, CarrierFollower):
                found = follower.see(image, job.chain or 0.0, frame.number)
            else:
                found = follower.see(Photo(image, frame.image.source_px_per_px), frame.number)
        elif isinstance(follower, CarrierFollower) and job.chain is not None:
            found = follower.advance(job.chain)
        else:
            return follower.finish()
        self._followers[job.camera] = (job.track, follower)
        return found

    def _new_follower(self, job: FollowJob) -> _Follower:
        if job.rig_json is None:
            return MotionFollower(self._density_g_cm3, job.mm_per_px)
        rig = RollerRig.model_validate_json(job.rig_json)
        return CarrierFollower(rig.camera, 1000 * rig.rollers.pitch_m, self._density_g_cm3)
