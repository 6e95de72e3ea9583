import pytest

from stenope.capture.tally import Tally
from stenope.console.wording import explain, for_page
from stenope.formats.session import Status
from stenope.formats.session.damage import forget_advice
from stenope.model.errors import SettingError


@pytest.mark.parametrize(
    ("message", "on_the_page"),
    [
        (
            "The lens is undetermined. Record a board, or give the lens with `intrinsics`.",
            "The lens is undetermined. Record a board.",
        ),
        (
            "It moves. Record again, choose a part with `instants`, or pass `allow_motion`.",
            "It moves. Record again.",
        ),
        ("Turn the camera, or give the intrinsics.", "Turn the camera."),
        ("It is deep. If it holds millimetres, give `unit_m` 0.001.", "It is deep."),
        ("`white_level` is too low. Mend it.", "white level is too low. Mend it."),
        ("The map is for 2500 µs, not 3e+07 µs.", "The map is for 2.5 ms, not 30000 ms."),
        ("It reads 3e+07.", "It reads 30000000."),
        (
            "a: no light.\nb: no light.\nc: it flickers.",
            "Each of the cameras a, b: no light.\nc: it flickers.",
        ),
        ("The take a--b holds map-3e+07x.", "The take a--b holds map-3e+07x."),
    ],
)
def test_messages_use_the_pages_words(message, on_the_page):
    assert for_page(message, cameras="abc") == on_the_page


def test_remedies_name_buttons_and_no_python_setting(tmp_path):
    assert for_page(forget_advice(tmp_path, "Ann's vase")).endswith("after pressing Set aside.")
    assert explain(SettingError("Choose a take.", "take")) == "Choose a take."


def test_one_fault_of_several_cameras_is_one_sentence():
    tally = Tally("abcd")
    for trigger in range(4):
        for lost, camera in enumerate("abcd"):
            tally.count(camera, trigger, Status.MISSING if trigger < lost else Status.OK, None)
    [sentence] = tally.faults()
    assert sentence.startswith("Each of the cameras b, c, d: of 4 frames, 1 to 3 missing. Check")
