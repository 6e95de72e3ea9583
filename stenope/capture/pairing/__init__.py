"""Decide which trigger each frame answers. What cannot be decided is said so, never guessed.

A pairer is fed triggers and frames from one thread, and passes on exactly one ``Answer`` for each
camera and trigger. It does no I/O and reads no clock.
"""

from stenope.capture.pairing.fired import FiredPairer
from stenope.capture.pairing.ledger import Answer, Pairer, Trigger
from stenope.capture.pairing.ordered import OrderedPairer
from stenope.capture.pairing.pulses import PulsePairer

__all__ = ["Answer", "FiredPairer", "OrderedPairer", "Pairer", "PulsePairer", "Trigger"]
