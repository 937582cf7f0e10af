"""Files as spreadsheets save them give the same figures as a clean one, or a message."""

import io
import zipfile
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pytest
import xlsxwriter

from reports.business import days, reading, sheets
from reports.business.reading import ReadingOptions
from reports.wording.exceptions import BadQuery

CLEAN = "day,vhost,revenue,sign ups\n2024-03-04,a.example,1234.5,7\n2024-03-13,a.example,-0.25,1200\n"
EXPECTED = {
    (date(2024, 3, 4), "revenue"): Decimal("1234.5"),
    (date(2024, 3, 4), "sign ups"): 7,
    (date(2024, 3, 13), "revenue"): Decimal("-0.25"),
    (date(2024, 3, 13), "sign ups"): 1200,
}


def read(data, **options):
    found = reading.read("f", data.encode() if isinstance(data, str) else data, ReadingOptions.parse(options))
    assert {each.vhost for each in found.values} == {"a.example"}
    return {(each.day, each.figure): each.value for each in found.values}


def one(day="2024-03-04", value="1", **options):
    ((found, _), number), *_ = read(f"day;x\n{day};{value}\n", vhost="a.example", **options).items()
    return found, number


def workbook(fill, **options):
    with xlsxwriter.Workbook(file := io.BytesIO(), {"default_date_format": "dd/mm/yyyy", **options}) as book:
        book.add_worksheet("Notes").write(0, 0, "From the accounts")
        for name, row in {"One": (4, 1234.5, 7), "Two": (13, -0.25, 1200)}.items():
            sheet = book.add_worksheet(name)
            sheet.write(0, 1, "March")
            sheet.write_row(2, 1, ["Date", "Site", "Revenue", "Sign_ups"])
            sheet.write_row(3, 1, [date(2024, 3, row[0]), "a.example", *row[1:]])
            sheet.write_row(5, 1, ["Total", None, "=SUM(D4:D4)"])
        fill(book, sheet)
    return file.getvalue()


@pytest.mark.parametrize(
    "data",
    [
        CLEAN,
        CLEAN.replace(",", "\t").encode("utf-16"),
        ("sep=,\r" + CLEAN.upper().replace("\n", ",\r").replace(",", " , ")).encode("utf-8-sig"),
        "Umsätze März\nDate;05.04.2024\n\nDatum;Website;Revenue;Sign_ups;Notiz\n;;EUR;;\n"
        "04.03.2024;A.example;1.234,50 €;7;schön\n;;;;\n13.03.24;a.example.;0,25- €;1.200;\nSumme;;1.234,25 €;1.207\n"
        "Erstellt 2024\n".encode("cp1252"),
        'Date,Host,Revenue,Sign ups\n3/4/2024,https://a.example/,"$1,234.50",7\n3/13/2024,a.example,($0.25),"1,200"',
        "value|figure|vhost|day\n1234.5|Revenue|a.example|4 March 2024\n7|sign ups|a.example|Mon, Mar 4th, 2024\n"
        "−.25|revenue|a.example|20240313\n1.2E+3|SIGN UPS|a.example|45364\n",
        '{"rows": [{"day": "2024-03-04", "vhost": "a.example", "revenue": 1234.500, "sign ups": 7},'
        '{"day": "2024-03-13", "vhost": "a.example", "revenue": "-0.25"},'
        '{"day": "2024-03-13", "vhost": "a.example", "sign ups": 1200}]}',
        workbook(lambda book, sheet: None),
        workbook(lambda book, sheet: sheet.write_formula("D4", "=-1/4", None, -0.25000000000000006), date_1904=True),
    ],
    ids=["clean", "utf-16", "padded", "german", "american", "long", "json", "workbook", "formula"],
)
def test_the_same_figures(data):
    assert read(data) == EXPECTED


@pytest.mark.parametrize(
    "day", ["2024/3/4", "4-Mar-24", "4. März 2024", "2024-03-04T00:00:00Z", "2024年3月4日", "4.3.2024"]
)
def test_spellings_of_a_day(day):
    assert one(day)[0] == date(2024, 3, 4)


@pytest.mark.parametrize("value", ["1 234,5", "1'234.50", "EUR 1234.5", "1234,5 kr", "+1234.5000001", "US$1,234.5"])
def test_spellings_of_a_number(value):
    assert one(value=value)[1] == Decimal("1234.5")


def test_an_ambiguity_is_named_and_an_option_settles_it():
    with pytest.raises(BadQuery, match=r"f, line 2: “03/04/2024” may be 2024-04-03 \(dmy\) or 2024-03-04 \(mdy\)"):
        one("03/04/2024")
    with pytest.raises(BadQuery, match=r"line 2: “1,234” may be 1234 \(decimal point\) or 1.234 \(decimal comma\)"):
        one(value="1,234")
    assert one("03/04/2024", "1,234", dates="dmy", decimal="comma") == (date(2024, 4, 3), Decimal("1.234"))
    assert one("03/04/2024", "1,234", dates="mdy", decimal="point") == (date(2024, 3, 4), 1234)
    assert one("04/04/2024", "0,234") == (date(2024, 4, 4), Decimal("0.234"))
    cyrillic = CLEAN.replace("revenue", "Выручка").encode("cp1251")
    assert (date(2024, 3, 4), "выручка") in read(cyrillic, encoding="cp1251")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("13/03/2024,a.example,1,1\n03/14/2024,a.example,1,1", "line 5: “03/14/2024” can't be read day first"),
        ("2024-02-30,a.example,1,1", "line 4: “2024-02-30” is not a day"),
        ("2024-03-01T23:00:00Z,a.example,1,1", "is not a day"),
        ("March 2024,a.example,1,1", "is not a day"),
        ("2924-03-01,a.example,1,1", "in the future"),
        (",a.example,1,1", "the day is missing"),
        ("2024-03-01,,1,1", "the vhost is missing"),
        ("2024-03-01,a.example,1,5,1", "line 4: “1” stands in a column without a name"),
        ("2024-03-01,a.example,1", "line 4: it has fewer cells"),
        ('2024-03-01,a.example,"1,5",1', "“1,5” doesn't go with a decimal point"),
        ('2024-03-01,a.example,"1,1\n2024-03-02,a.example,1,1', "line 4: its quotes don't pair up"),
        ("2024-03-01,a.example,#REF!,1", "“#REF!”, for “revenue”, is not a number"),
        ("2024-03-01,a.example,NaN,1", "is not a number"),
        ("2024-03-01,a.example,1.2k,1", "is not a number"),
        ("2024-03-01,a.example,5%,1", "is a share"),
        ("2024-03-01,a.example,1e20,1", "has over 15 digits"),
        ("2024-03-01,a.example,$1,1\n2024-03-02,a.example,€1,1", "line 5: “revenue” is in € here"),
        ("2024-03-04,A.example,1,1", "line 4: “revenue” of a.example on 2024-03-04 is also in f, line 2"),
    ],
)
def test_a_bad_row_is_named(rows, message):
    with pytest.raises(BadQuery, match=message):
        read(CLEAN + rows)


def test_a_short_year_comes_first_only_if_it_can():
    short = "day,vhost,x\n13/03/24,a.example,1\n"
    with pytest.raises(BadQuery, match=r"or 2013-03-24 \(ymd\)"):
        read(short)
    assert len(days.read({"13/03/24": "", "31/03/24": ""}, "", last=date(2024, 4, 1))[0]) == 2


def test_a_site_named_like_a_totals_row_is_none():
    found = reading.read("f", b"day,vhost,x\n2024-03-04,total.example,1\n2024-03-04,Total,1", ReadingOptions())
    assert [each.vhost for each in found.values] == ["total.example"]


def test_workbooks_that_cannot_be_trusted():
    book = openpyxl.Workbook()
    book.active.append(["day", "vhost", "revenue"])
    book.active.append([datetime(2024, 3, 4), "a.example", "=1+1"])  # noqa: DTZ001
    book.save(unworked := io.BytesIO())
    share = workbook(lambda book, sheet: sheet.write("D4", 0.05, book.add_format({"num_format": "0%"})))
    twice = workbook(lambda book, sheet: sheet.write("B4", date(2024, 3, 4)))
    cases = {"row 2: a formula has no": unworked.getvalue(), "is a share": share, "set “sheet”": twice}
    cases |= {"damaged": twice[:999], "old Excel": b"\xd0\xcf\x11\xe0", "is empty": b"", "none of its first": b"a,b"}
    for message, data in cases.items():
        with pytest.raises(BadQuery, match=message):
            read(data)
    assert len(read(twice, sheet="one")) == 2


def test_limits(monkeypatch):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(sheets.MOST_UNPACKED_BYTES + 1))
    monkeypatch.setattr(sheets, "MOST_CELLS", 10)
    cases = {"unpacked, it is larger": packed.getvalue(), "than 10 MB": bytes(10**7 + 1), "over 10 cells": CLEAN}
    for message, data in cases.items():
        with pytest.raises(BadQuery, match=message):
            read(data)


@pytest.mark.parametrize(
    ("value", "number"), [("1.234,- €", 1234), ("CHF 1'234.–", 1234), ("-12,--", -12), ("$-", 0), ("12,5-", -12.5)]
)
def test_a_dash_for_no_cents_is_no_minus(value, number):
    assert one(value=value)[1] == number


@pytest.mark.parametrize(
    "data",
    [
        "[Draft] Revenue\nReport Date,x\n2024-03-04,5\n2999-01-01,\n",
        "Revenue, site, day\nday;x\n2024-03-04;5\nday;x\n",
    ],
)
def test_titles_repeated_names_and_rows_to_come(data):
    assert read(data, vhost="a.example") == {(date(2024, 3, 4), "x"): 5}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("day,x,y\n2024-03-04,500,1\n\nday,y,x\n2024-03-05,2,700\n", "line 4: another table"),
        ("day,currency,x\n2024-03-04,EUR,5\n2024-03-05,JPY,700\n", "several currencies"),
        ('[{"day": "2024-03-04", "x": 1, "revenue": "abc"}]', "is not a number"),
    ],
)
def test_what_would_be_misread_is_refused(data, cause):
    with pytest.raises(BadQuery, match=cause):
        read(data, vhost="a.example")
