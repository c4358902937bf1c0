"""Reads Word, Excel, PowerPoint, OpenDocument, RTF and EPUB. Only the converter imports this.

anydoc turns each into Markdown, with cells as their formats show them. This module finds the sheets
and slides in that, and adds the headers, footers and comments that the library leaves out.
"""

import io
import re
from collections.abc import Iterator
from zipfile import BadZipFile, ZipFile

import anydoc
from lxml import etree

from agent.documents.parts import DAMAGED, LOCKED, TOO_LARGE, UNSUPPORTED, Part, Unreadable

MAX_MARKUP_BYTES = 200 * 2**20  # unpacked
# anydoc needs some fifty times the size of a workbook's markup, and calamine less than once.
FORMATTED_WORKBOOK_BYTES = 2 * 2**20
UNFORMATTED = "[A large sheet. Numbers are shown without their formats, so 5% is 0.05.]"
_MARKUP = (".xml", ".rels", ".bin", "mimetype")
# The file that lists a presentation's slides, and the element that stands for each.
_SLIDE_LISTS = {
    "pptx": ("ppt/presentation.xml", "{*}sldIdLst/{*}sldId"),
    "odp": ("content.xml", "{*}body/{*}presentation/{*}page"),
}
_MARGIN_FILE = re.compile(r"(?:word|xl)/(?:comments/)?(header|footer|comment)s?\d*\.xml")
# Signs in a workbook's markup of what the library leaves out, and how the reader is told.
_OMISSIONS = {
    rb'<(?:row|col) [^<>]*hidden="[1t]|:visibility="(?:collapse|filter)"': "Hidden rows or columns",
    rb'<sheet [^<>]*state="(?:h|veryH)idden"|table:display="false"': "Hidden sheets",
    rb"</f>(?:<v ?/>|<v></v>)?</c>": "Formulas whose results were never saved",
}
_XML = etree.XMLParser(resolve_entities=False)


def office_parts(data: bytes) -> Iterator[Part]:
    try:
        yield from _parts(data)
    except anydoc.EncryptedError:
        raise Unreadable(LOCKED) from None
    except anydoc.ResourceLimitError:
        raise Unreadable(TOO_LARGE) from None
    except anydoc.UnsupportedError:
        raise Unreadable(UNSUPPORTED) from None
    except (anydoc.ConvertError, BadZipFile):
        raise Unreadable(DAMAGED) from None


def _parts(data: bytes) -> Iterator[Part]:
    archive = ZipFile(io.BytesIO(data)) if data.startswith(b"PK") else None
    size = _markup_size(archive) if archive else len(data)
    if size > MAX_MARKUP_BYTES:
        raise Unreadable(TOO_LARGE)
    kind = anydoc.format_from_bytes(data)
    if kind is None and "EncryptedPackage".encode("utf-16-le") in data:
        raise Unreadable(LOCKED)  # the password hides even which format it is
    if kind in ("xlsx", "ods") and size > FORMATTED_WORKBOOK_BYTES:
        yield from _large_sheets(data)
    elif kind in ("xlsx", "ods"):
        yield from _sheets(data)
        yield from _omissions(archive) if archive else ()
    elif archive and kind in _SLIDE_LISTS:
        yield from _slides(archive, kind)
    else:
        yield Part("", anydoc.to_markdown_bytes(data))
    if archive:
        yield from _margins(archive)


def _markup_size(archive: ZipFile) -> int:
    return sum(it.file_size for it in archive.infolist() if it.filename.endswith(_MARKUP))


def _sheets(data: bytes) -> Iterator[Part]:
    """Yield each sheet. The library heads a sheet with its name, unless it is the only one."""
    only, *named = re.split(r"^## (.*)\n", anydoc.to_markdown_bytes(data), flags=re.MULTILINE)
    if only.strip():
        yield Part("", only)
    for name, table in zip(named[::2], named[1::2], strict=True):
        yield Part("sheet " + re.sub(r"\\(.)", r"\1", name), table)


def _omissions(archive: ZipFile) -> Iterator[Part]:
    markup = b"".join(archive.read(it) for it in archive.namelist() if it.endswith(".xml"))
    if found := [what for sign, what in _OMISSIONS.items() if re.search(sign, markup)]:
        yield Part("not shown", "\n".join(found))


def _large_sheets(data: bytes) -> Iterator[Part]:
    from python_calamine import CalamineWorkbook, PasswordError, SheetVisibleEnum

    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
    except PasswordError:
        raise Unreadable(LOCKED) from None
    for about in workbook.sheets_metadata:
        if about.visible != SheetVisibleEnum.Visible:
            yield Part(f"sheet {about.name}", "[Hidden, and not shown.]")
        elif (sheet := workbook.get_sheet_by_name(about.name)).height:
            rows = (f"| {' | '.join(map(_cell, row))} |" for row in sheet.iter_rows())
            yield Part(f"sheet {about.name}", "\n".join([UNFORMATTED, *rows]))


def _cell(value: object) -> str:
    # A spreadsheet keeps every number as a float, and shows at most 15 digits of it.
    text = f"{value:.15g}" if isinstance(value, float) else str(value)
    return text.replace("|", "\\|").replace("\n", " ")


def _slides(archive: ZipFile, kind: anydoc.Format) -> Iterator[Part]:
    """Yield each slide. The library marks no end of one, so it gets a deck of one at a time."""
    list_file, path = _SLIDE_LISTS[kind]
    with ZipFile(common := io.BytesIO(), "w") as deck:
        for name in set(archive.namelist()) - {list_file}:
            if name.endswith(_MARKUP) and not name.endswith(".bin"):
                deck.writestr(name, archive.read(name))
    listing = etree.fromstring(archive.read(list_file), _XML)
    if not (slides := listing.findall(path)):
        return
    parent = slides[0].getparent()
    for number, slide in enumerate(slides, 1):
        parent[:] = [slide]
        with ZipFile(single := io.BytesIO(common.getvalue()), "a") as deck:
            deck.writestr(list_file, etree.tostring(listing))
        yield Part(f"slide {number}", anydoc.to_markdown_bytes(single.getvalue(), kind))


def _margins(archive: ZipFile) -> Iterator[Part]:
    """Yield the headers, footers and comments of a Word or Excel file, each line once."""
    found: dict[str, list[str]] = {}
    for match in filter(None, map(_MARGIN_FILE.fullmatch, sorted(archive.namelist()))):
        root = etree.fromstring(archive.read(match[0]), _XML)
        # Word has paragraphs. Excel has comments, which name their cell.
        for block in root.findall(".//{*}p") or root.findall(".//{*}comment"):
            if text := "".join(block.itertext("{*}t", with_tail=False)).strip():
                line = f"{cell}: {text}" if (cell := block.get("ref")) else text
                found.setdefault(f"{match[1]}s", []).append(line)
    for label, lines in found.items():
        yield Part(label, "\n".join(dict.fromkeys(lines)))
