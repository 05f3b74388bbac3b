"""Which state follows which. An event that a state's row lacks changes nothing."""

from enum import Enum, auto

from appliance.guidance.report import State


class Event(Enum):
    CASE_CHANGED = auto()
    PICTURES = auto()
    """Pictures are arriving for an open, confirmed case."""
    POSE_FOUND = auto()
    POSE_LOST = auto()
    INPUT_LOST = auto()
    """The scanner is silent or frozen, the probe is off the skin, or the tracker is blind."""
    HOLD = auto()
    RESUME = auto()
    REACQUIRE = auto()
    HOLD_BROKEN = auto()
    IDLE = auto()


TRANSITIONS: dict[State, dict[Event, State]] = {
    State.WAITING: {
        Event.CASE_CHANGED: State.WAITING,
        Event.PICTURES: State.SEARCHING,
    },
    State.SEARCHING: {
        Event.CASE_CHANGED: State.WAITING,
        Event.POSE_FOUND: State.TRACKING,
        Event.INPUT_LOST: State.LOST,
        Event.REACQUIRE: State.SEARCHING,
        Event.IDLE: State.WAITING,
    },
    State.TRACKING: {
        Event.CASE_CHANGED: State.WAITING,
        Event.POSE_FOUND: State.TRACKING,
        Event.POSE_LOST: State.LOST,
        Event.INPUT_LOST: State.LOST,
        Event.HOLD: State.HELD,
        Event.REACQUIRE: State.SEARCHING,
    },
    State.HELD: {
        Event.CASE_CHANGED: State.WAITING,
        Event.INPUT_LOST: State.LOST,
        Event.RESUME: State.SEARCHING,
        Event.REACQUIRE: State.SEARCHING,
        Event.HOLD_BROKEN: State.LOST,
    },
    State.LOST: {
        Event.CASE_CHANGED: State.WAITING,
        Event.POSE_FOUND: State.TRACKING,
        Event.POSE_LOST: State.LOST,
        Event.INPUT_LOST: State.LOST,
        Event.REACQUIRE: State.SEARCHING,
        Event.IDLE: State.WAITING,
    },
}
