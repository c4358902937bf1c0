"""Tells formats apart, and reads PDF and HTML. Only the converter imports this."""

from collections.abc import Iterator

from agent.decoding import decode_page
from agent.documents.parts import DAMAGED, LOCKED, UNSUPPORTED, Part, Unreadable


def detected_parts(data: bytes) -> Iterator[Part]:
    if data[:1024].lstrip().startswith(b"%PDF-"):
        return _pdf_parts(data)
    from agent.documents.office import office_parts

    return office_parts(data)


def html_parts(data: bytes) -> Iterator[Part]:
    """Yield the whole page as Markdown. Unlike `web_fetch`, this does not look for an article."""
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    if (decoded := decode_page(data)) is None:
        raise Unreadable(UNSUPPORTED)
    page = BeautifulSoup(decoded.text, "lxml")
    for image in page.find_all("img"):  # its address may be the whole picture
        image.replace_with(str(image.get("alt", "")))
    markdown = MarkdownConverter(
        heading_style="atx",
        escape_asterisks=False,
        escape_underscores=False,
        table_infer_header=True,
    )
    yield Part("", markdown.convert_soup(page))


def _pdf_parts(data: bytes) -> Iterator[Part]:
    import pypdfium2 as pdfium

    try:
        pdf = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        locked = error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY)
        raise Unreadable(LOCKED if locked else DAMAGED) from None
    for number, page in enumerate(pdf, 1):
        # pdfium joins a word that was split between lines, and leaves U+FFFE for its hyphen.
        text = page.get_textpage().get_text_range().replace("\r\n", "\n").replace("\ufffe", "-")
        if text.strip() or any(page.get_objects()):
            yield Part(f"page {number}", text)
        page.close()
