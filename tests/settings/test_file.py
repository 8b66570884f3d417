import re

import pytest

from darwo.errors import InputError
from darwo.settings.file import every_setting, overridden, read_settings
from darwo.settings.schema import Settings
from darwo.settings.template import template


def read(folder, text, encoding="utf-8"):
    (folder / "darwo.toml").write_text(text, encoding)
    return read_settings(folder)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kl_budgt = 0.1", "kl_budgt is not a setting. Did you mean kl_budget?"),
        ("KL-Budget = 0.1", "Did you mean kl_budget?"),
        ("budget = 0.1", "Did you mean kl_budget?"),
        ("workers = 2", "Did you mean workers under [serving]?"),
        ("[reading]\nworkrs = 2", "Did you mean workers under [serving]?"),
        ("[serving]\nworkrs = 2", "Did you mean workers?"),
        ("[serving]\nslots = 2", "Did you mean slots, above the first [section]?"),
        ("[servng]\nworkers = 2", "Did you mean serving?"),
        ("[columns]\nslots = 2", "Did you mean slots, above the first [section]?"),
        ('[columns]\npolicy = "ols"', "policy is under [columns]"),
        ("[currency_rates]\nkl_budget = 0.1", "kl_budget is under [currency_rates]"),
        ("zzz = 1", "`darwo init`"),
        ("slots = 0", "slots is 0, but it should be greater than or equal to 1."),
        ("slots = true", "slots is True, but it should be a valid integer."),
        ("kl_budget = nan", "finite"),
        ("serving = 2", "serving is a section"),
        ("min_weight = 9", "min_weight must be below max_weight."),
        ('reading.encoding = "klingon"', "not an encoding"),
        ("policy = priced", "is not valid TOML"),
        ("format_version = 2", "Upgrade darwo"),
    ],
)
def test_a_mistake_is_explained(tmp_path, text, message):
    with pytest.raises(InputError, match=re.escape(message)) as caught:
        read(tmp_path, text)
    assert str(tmp_path / "darwo.toml") in str(caught.value)


def test_all_mistakes_are_listed(tmp_path):
    with pytest.raises(InputError, match=r"slots\?\n.*policy\?"):
        read(tmp_path, 'slotz = 3\npolcy = "ols"')


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_from_windows_is_read(tmp_path, encoding):
    settings = read(tmp_path, 'model_name = "café"\r\nkl_budget = 1\r\n', encoding)
    assert (settings.model_name, settings.kl_budget) == ("café", 1.0)


def test_options_go_on_top_and_are_checked():
    settings = overridden(Settings(slots=3, kl_budget=1), kl_budget=0, policy=None)
    assert settings == Settings(slots=3, kl_budget=0)
    with pytest.raises(InputError, match="kl_budget is -1, but"):
        overridden(settings, kl_budget=-1)


def test_the_template_changes_nothing_and_each_of_its_lines_works(tmp_path):
    assert read(tmp_path, template()) == Settings()
    fields, seen = dict(every_setting()), set()
    for line in re.findall(r"(?m)^# (.*)", template()):
        name = max((name for name in fields if line.startswith(name)), key=len)
        assert fields[name].description
        is_default = read(tmp_path, f"{template()}{line}\n") == Settings()
        assert is_default == (not fields[name].examples)
        seen.add(name)
    assert set(fields) - seen == {"reading", "features", "serving", "experiments"}


def test_percent_columns_refuses_a_name_that_would_have_no_effect(tmp_path):
    (tmp_path / "darwo.toml").write_text('reading.percent_columns = ["AD_RATE_PCT"]')
    with pytest.raises(InputError, match="names of rates: ptr, ad_rate"):
        read_settings(tmp_path)
