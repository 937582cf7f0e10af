import pytest
from django.core.exceptions import ValidationError

from customers.models import Rule, Vhost
from ingest.summaries.stale_days import summarise_stale
from tests.logs import line


@pytest.fixture
def ruled(logs):
    """Load the same lines for two vhosts, and only then give one of them rules."""

    def load(lines, *rules):
        for name in ("a.example", "other.example"):
            logs.load(logs.write("a.log", *lines), vhost=name)
        before = logs.report("other.example")
        for kind, pattern, *replacement in rules:
            rule = Rule(vhost=Vhost.objects.get(name="a.example"), kind=kind, pattern=pattern)
            rule.replacement = "".join(replacement)
            rule.full_clean()
            rule.save()
        logs.load(logs.write("late.log", line("/", 10**7)), vhost="other.example")
        assert logs.report("other.example", last="2024-04-01")["sections"] == before["sections"]
        return lambda name, **options: logs.section(name, "a.example", **options)

    return load


def test_a_report_shows_what_each_exclusion_took_and_the_first_that_fits_takes(ruled, logs):
    lines = [line(client=client) for client in ("192.0.2.127", "192.0.2.128", "2001:DB8::5", "2001:db9::", "a.name")]
    lines += [line("/st%C3%A4tus/x?y", client="::1"), line("/stätus/x", size=7), line(client="::1", agent="My PROBE")]
    section = ruled(
        lines,
        ("exclude path", "/stätus/*"),
        ("exclude client", "192.0.2.1/25"),
        ("exclude client", "2001:db8::/32"),
        ("exclude agent", "*probe*"),
    )
    taken = {"path /stätus/*": 2, "agent *probe*": 1, "client 192.0.2.0/25": 1, "client 2001:db8::/32": 1}
    assert section("excluded") == taken
    assert section("excluded", measure="bytes")["path /stätus/*"] == 107
    assert set(section("hosts")) == {"192.0.2.128", "2001:db9::", "a.name"}
    assert logs.report("a.example")["notes"] == ["5 requests are left out by the rules set for this site."]
    Rule.objects.all().delete()
    summarise_stale()
    assert (logs.requests("a.example"), section("excluded")) == (8, {})


def test_a_day_of_nothing_but_excluded_lines_still_says_so(ruled, logs):
    assert ruled([line()], ("exclude path", "*"))("excluded") == {"path *": 1}
    assert logs.requests("a.example") == 0


def test_rewrites_and_kept_parameters_decide_how_a_path_is_listed(ruled):
    paths = [
        "/",
        "/index.html",
        "/docs/index.html",
        "/user/7/edit",
        "/?utm=1&p=2&id=%C3%BC",
        "/?id=%C3%BC&p=2",
        "/?pp=1",
    ]
    section = ruled(
        [line(path) for path in paths],
        ("rewrite", "*/index.html", "$1/"),
        ("rewrite", "/user/*/*", "/user/$/$2x"),
        ("rewrite", "/docs/*", "/never"),
        ("keep parameter", "p"),
        ("keep parameter", "i*"),
    )
    assert section("pages") == {"/": 3, "/?id=ü&p=2": 2, "/docs/": 1, "/user/$/editx": 1}


def test_rules_say_what_is_a_page(ruled):
    section = ruled([line("/a.pdf"), line("/ajax/x"), line("/b")], ("page", "*.pdf"), ("not page", "/ajax/*"))
    assert set(section("pages")) == {"/a.pdf", "/b"}


def test_only_a_trusted_proxy_is_believed_and_exclusions_go_by_the_client_behind_it(ruled):
    def forwarded(proxy, chain):
        return line(client=proxy).replace("\n", f' "{chain}"\n')

    lines = [forwarded("198.51.100.1", "::9, 192.0.2.5, 198.51.100.2"), forwarded("203.0.113.1", "192.0.2.6")]
    lines.append(forwarded("198.51.100.1", "192.0.2.7"))
    section = ruled(lines, ("trust proxy", "198.51.100.0/24"), ("exclude client", "192.0.2.7"))
    assert set(section("hosts")) == {"192.0.2.5", "203.0.113.1"}


def test_a_rule_without_a_vhost_is_for_all(logs):
    Rule.objects.create(kind="exclude path", pattern="/ping")
    logs.load(logs.write("a.log", line("/ping", vhost="a.example"), line("/ping", vhost="b.example")))
    assert (logs.requests(), logs.section("excluded")) == (0, {"path /ping": 2})


def test_the_stricter_bot_rule_takes_those_who_never_send_a_referrer(logs):
    Vhost.objects.create(name="a.example", strict_bots=True)
    person = line(client="::2"), line("/a.css", client="::2", referrer="https://a.example/")
    common = line(client="::3").partition(' "-"')[0] + "\n"
    logs.load(logs.write("a.log", line(), line("/b"), *person, common), vhost="a.example")
    assert (logs.totals()["bot_requests"], logs.totals()["visitors"]) == (2, 2)


@pytest.mark.parametrize(
    ("kind", "pattern", "replacement"),
    [
        ("trust proxy", "nginx", ""),
        ("rewrite", "/a", ""),
        ("rewrite", "/*", "/$2"),
        ("page", "a.pdf", ""),
        ("page", "/", "/"),
    ],
)
def test_a_rule_that_can_not_work_is_refused(db, kind, pattern, replacement):
    with pytest.raises(ValidationError):
        Rule(kind=kind, pattern=pattern, replacement=replacement).full_clean()
