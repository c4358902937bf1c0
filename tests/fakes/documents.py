"""Small documents, written by other libraries than the ones that Sluice reads them with."""

import io
from zipfile import ZIP_DEFLATED, ZipFile

import docx
from pypdf import PdfWriter
from pypdf.generic import DictionaryObject, NameObject, StreamObject

_ODF = "urn:oasis:names:tc:opendocument:xmlns"


def saved(document):
    document.save(file := io.BytesIO())
    return file.getvalue()


def zipped(members):
    with ZipFile(file := io.BytesIO(), "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def pdf(*pages, password=None):
    """Each page has this text, or for None only a drawing."""
    writer = PdfWriter()
    font = {
        NameObject("/Type"): NameObject("/Font"),
        NameObject("/Subtype"): NameObject("/Type1"),
        NameObject("/BaseFont"): NameObject("/Helvetica"),
    }
    for text in pages:
        page, content = writer.add_blank_page(200, 200), StreamObject()
        fonts = DictionaryObject({NameObject("/F"): DictionaryObject(font)})
        page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
        content.set_data(
            b"0 0 9 9 re f" if text is None else f"BT /F 12 Tf ({text}) Tj ET".encode()
        )
        page.replace_contents(content)
    if password is not None:
        writer.encrypt(password, "owner")
    writer.write(file := io.BytesIO())
    return file.getvalue()


def word(text):
    document = docx.Document()
    document.add_paragraph(text)
    return saved(document)


def open_document(kind, body):
    """`kind` is text, spreadsheet or presentation."""
    spaces = {"office": "office", "text": "text", "table": "table", "draw": "drawing"}
    declared = " ".join(f'xmlns:{short}="{_ODF}:{name}:1.0"' for short, name in spaces.items())
    content = (
        f"<office:document-content {declared}><office:body><office:{kind}>{body}"
        f"</office:{kind}></office:body></office:document-content>"
    )
    return zipped(
        {"mimetype": f"application/vnd.oasis.opendocument.{kind}", "content.xml": content}
    )
