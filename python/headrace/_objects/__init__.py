"""What a user's object holds, and whether it changes. None of the object's code is called."""

from headrace._objects.survey import Survey
from headrace._objects.watch import Change, Watch

__all__ = ["Change", "Survey", "Watch"]
