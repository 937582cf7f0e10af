"""The check for misspelt query parameters."""

import pytest

from customers.parameters import UnknownParameter, refuse_unknown_parameters


@pytest.mark.parametrize(
    ("given", "prefix", "message"),
    [
        (["vhost", "previw", "x"], "", "There is no parameter “previw”. Choose from: vhost, preview."),
        (["label.rack"], "", "There is no parameter “label.rack”. Choose from: vhost, preview."),
        (["label.rack", "labl"], "label.", "There is no parameter “labl”. Choose from: vhost, preview, label.NAME."),
        (["x" * 900], "", f"There is no parameter “{'x' * 50}”. Choose from: vhost, preview."),
    ],
)
def test_the_first_unknown_parameter_is_named_with_the_choices(given, prefix, message):
    with pytest.raises(UnknownParameter) as refusal:
        refuse_unknown_parameters(given, ["vhost", "preview"], prefix=prefix)
    assert str(refusal.value) == message
