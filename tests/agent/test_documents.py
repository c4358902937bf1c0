import io
from datetime import date
from zipfile import ZipFile

import docx
import openpyxl
import pptx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.comments import Comment

from agent.decoding import PIECE_BYTES
from agent.documents import reading
from agent.documents.parts import DocumentText, Part, Unreadable
from agent.documents.reading import read_document
from tests.fakes.documents import open_document, pdf, saved, word, zipped


def parts(data, name="file"):
    return [tuple(part) for part in read_document(data, name).parts]


def text_of(data, name="file"):
    return read_document(data, name).excerpt(0, 10**8).text


def word_with_body(markup):
    archive = ZipFile(io.BytesIO(word("a")))
    members = {name: archive.read(name) for name in archive.namelist()}
    main = members["word/document.xml"].replace(b"<w:body>", b"<w:body>" + markup)
    return zipped(members | {"word/document.xml": main})


def test_a_word_file_gives_its_tables_lists_headers_and_comments():
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Draft 3"
    clause = document.add_paragraph("Pay monthly", style="List Number")
    document.add_comment(clause.runs, "Why not weekly?")
    row = document.add_table(1, 2).rows[0]
    row.cells[0].text, row.cells[1].text = "Rent", "900 €"
    (_, body), *margins = parts(saved(document))
    assert "1. Pay monthly" in body and "| Rent | 900 € |" in body
    assert margins == [("comments", "Why not weekly?"), ("headers", "Draft 3")]


def test_cells_read_as_their_formats_show_them_under_their_sheets_name():
    workbook = openpyxl.Workbook()
    sheet = workbook.create_sheet("Costs")
    sheet.append([date(2024, 2, 1), 0.125, 1234.5, 501, 0.1 + 0.2, 3])
    for cell, shown in zip(sheet[1], ["dd/mm/yyyy", "0.0%", '"$"#,##0.00', "00000"], strict=False):
        cell.number_format = shown
    sheet["B1"].comment = Comment("An estimate", "Ann")
    workbook.create_sheet("Staff").append(["Ann"])
    found = dict(parts(saved(workbook)))
    assert list(found) == ["sheet Costs", "sheet Staff", "comments"]
    assert "| 2024-02-01 | 12.5% | $1,234.50 | 00501 | 0.3 | 3 |" in found["sheet Costs"]
    assert found["comments"] == "B1: An estimate"


def test_what_a_workbook_does_not_show_is_named():
    workbook = openpyxl.Workbook()
    for row in (["seen", "=1+1"], ["filtered"]):
        workbook.active.append(row)
    workbook.active.row_dimensions[2].hidden = True
    workbook.create_sheet("Old").sheet_state = "hidden"
    omitted = dict(parts(saved(workbook)))["not shown"].splitlines()
    assert [it.split()[:2] for it in omitted] == [
        ["Hidden", "rows"],
        ["Hidden", "sheets"],
        ["Formulas", "whose"],
    ]


def test_a_large_sheet_is_read_to_its_end_and_says_that_formats_are_left_out():
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet("Log")
    for number in range(3000):
        sheet.append([number, date(2024, 2, 1), f"{number:0>800}"])
    text = text_of(saved(workbook))
    assert text.startswith("[sheet Log]\n[A large sheet.") and text.count("[sheet Log]") == 1
    assert text.splitlines()[-1] == f"| 2999 | 2024-02-01 | {2999:0>800} |"


def test_each_slide_has_its_number_and_its_notes():
    deck = pptx.Presentation()
    first, _, third = (deck.slides.add_slide(deck.slide_layouts[it]) for it in (1, 6, 6))
    first.shapes.title.text = "Plan"
    first.notes_slide.notes_text_frame.text = "Speak slowly"
    third.shapes.add_textbox(0, 0, 9, 9).text = "No title"
    expected = [("slide 1", "## Plan\n\n> Speak slowly"), ("slide 2", ""), ("slide 3", "No title")]
    assert parts(saved(deck)) == expected


def test_open_document_files_are_read():
    line = "<text:p>Grüße</text:p>"
    assert parts(open_document("text", line)) == [("", "Grüße")]
    slide = f"<draw:page><draw:frame><draw:text-box>{line}</draw:text-box></draw:frame></draw:page>"
    slides = parts(open_document("presentation", slide * 2))
    assert slides == [("slide 1", "Grüße"), ("slide 2", "Grüße")]
    row = f"<table:table-row><table:table-cell>{line}</table:table-cell></table:table-row>"
    assert "| Grüße |" in text_of(open_document("spreadsheet", f"<table:table>{row}</table:table>"))


def test_rich_text_is_read_in_the_code_page_that_it_names():
    rtf = rb"{\rtf1\ansi\ansicpg1251 \'d7\'e0\'e9 is \b hot\b0\par 5 \u8364?\par}"
    assert text_of(rtf) == "Чай is **hot**\n\n5 €"


def test_a_book_gives_its_chapters_in_reading_order():
    page = '<html xmlns="http://www.w3.org/1999/xhtml"><body><p>{}</p></body></html>'
    item = '<item id="{0}" href="{0}.xhtml" media-type="application/xhtml+xml"/>'
    book = {
        "mimetype": "application/epub+zip",
        "META-INF/container.xml": (
            '<container xmlns="urn:oasis:names:tc:opendocument:xmlns:container">'
            '<rootfiles><rootfile full-path="book.opf"/></rootfiles></container>'
        ),
        "book.opf": (
            '<package xmlns="http://www.idpf.org/2007/opf">'
            f"<manifest>{item.format('a')}{item.format('b')}</manifest>"
            '<spine><itemref idref="b"/><itemref idref="a"/></spine></package>'
        ),
        "a.xhtml": page.format("The end."),
        "b.xhtml": page.format("Once upon a time."),
    }
    assert text_of(zipped(book)) == "Once upon a time.\n\nThe end."


@pytest.mark.parametrize("password", [None, ""], ids=["plain", "only restricted"])
def test_a_pdf_gives_numbered_pages(password):
    assert text_of(pdf("one", "two", password=password)) == "[page 1]\none\n\n[page 2]\ntwo"


@pytest.mark.parametrize("name", ["page.HTML", "export.xls"])
def test_a_web_page_gives_what_a_browser_shows(name):
    page = (
        "<html><style>p {}</style><script>run()</script><p>Отчёт о продажах"
        '<img alt=" за май" src="data:image/png;base64,AAAA"><table><tr><td>a<td>b</table>'
    )
    expected = "Отчёт о продажах за май\n\n| a | b |\n| --- | --- |"
    assert text_of(page.encode("cp1251"), name) == expected


def test_markup_in_a_file_of_source_code_stays_as_it_is():
    assert text_of(b"<html><?php echo 1 ?>", "index.php") == "<html><?php echo 1 ?>"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1251"])
def test_a_long_text_is_whole_across_its_pieces(encoding):
    text = "Привет, мир! Как дела?\r\n" * 20_000 + "я" * PIECE_BYTES
    assert text_of(text.encode(encoding)) == text


def test_a_long_log_that_stops_within_a_character_is_still_read():
    log = "Привет, мир\n" * 4000 + "Пока"
    assert text_of(log.encode()[:-1]) == log[:-1] + "\ufffd"


@given(
    st.lists(st.builds(Part, st.sampled_from(["page 1", "page 2"]), st.text(max_size=9))),
    st.integers(0, 60),
    st.integers(0, 60),
)
def test_an_excerpt_is_a_slice_of_the_whole_and_knows_its_length(given_parts, start, length):
    whole = DocumentText(given_parts).excerpt(0, 10**6).text
    excerpt = DocumentText(given_parts).excerpt(start, length)
    assert (excerpt.text, excerpt.total_chars) == (whole[start : start + length], len(whole))


def far_corners():
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["XFD1048576"] = 1
    return saved(workbook)


REFUSED = {
    "torn word file": (lambda: word("a")[:5000], "damaged"),
    "torn pdf": (lambda: b"%PDF-1.4 torn", "damaged"),
    "locked pdf": (lambda: pdf("a", password="open"), "password"),
    "scan": (lambda: pdf(None), "no text"),
    "archive": (lambda: zipped({"a.txt": "a"}), "not a PDF or an office document"),
    "program": (lambda: b"\x7fELF\0\0\0", "binary data"),
    "vast sheet": (far_corners, "too much data"),
    "vast markup": (lambda: word_with_body(b"<w:p><w:r/></w:p>" * 4_000_000), "too much data"),
}


@pytest.mark.parametrize(("make", "cause"), REFUSED.values(), ids=REFUSED)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(make, cause):
    with pytest.raises(Unreadable, match=cause):
        text_of(make())


def test_a_conversion_that_takes_too_long_is_ended(monkeypatch):
    monkeypatch.setattr(reading, "CONVERSION_SECONDS", 0.001)
    with pytest.raises(Unreadable, match="takes more than"):
        text_of(word("a"))
