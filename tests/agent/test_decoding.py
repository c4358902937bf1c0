import codecs
import gzip
import struct

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from agent.decoding import SAMPLE_BYTES, decode_output, decode_page, decode_text


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "Привет, мир!"),
        ("cp1251", "имя;город;сумма\r\nИван;Москва;100\r\nОльга;Казань;250\r\n"),
        ("cp1251", "# настройки сервера\nport = 8080\nhost = localhost\n"),
        ("cp1252", "café au lait"),
        ("cp1252", "Größe: 5 m², Preis: 20 €"),
        ("cp1252", "name,city\nJosé,São Paulo\nRenée,Zürich\nFrançois,Besançon\n"),
        ("cp1252", "a,b\n" * SAMPLE_BYTES + "Müller,1\n" + "a,b\n" * SAMPLE_BYTES),
        ("cp1251", "name,city\n" + "Smith,London\n" * 20 + "Jones,Москва\n"),
        ("gbk", "name,city\n" + "Smith,London\n" * 20 + "Jones,北京\n"),
        ("shift_jis", "これは先月の売上報告書です。ご確認ください。"),
        ("cp1252", "naïve résumé, £5"),
        ("koi8-r", "Привет, мир! Как дела?"),
        ("cp866", "Привет, мир! Как твои дела сегодня?"),
        ("cp1250", "imię;miasto\nMałgorzata;Łódź\nPaweł;Gdańsk\n"),
        ("cp1250", "Děkuji za zprávu, přijdu ve čtvrtek a přinesu všechny žádosti."),
        ("cp1250", "name,city\nWałęsa,Gdańsk\nNowak,Łódź\n"),
        ("cp1252", "name,city\nMuñoz,Madrid\nSmith,London\n"),
        ("cp1252", "café, 5 €"),
        ("cp1252", "Item,Price (£)\nTea,£3.50\nCoffee,£4.00\n"),
        ("cp1253", "Καλημέρα, τι κάνεις σήμερα;"),
        ("cp1254", "Toplantı yarın sabah İstanbul'da başlayacak."),
        ("cp1255", "הפגישה תתקיים מחר בבוקר במשרד"),
        ("cp1256", "سيعقد الاجتماع صباح الغد في المكتب"),
        ("cp874", "การประชุมจะเริ่มพรุ่งนี้เช้า"),
        ("gbk", "这是上个月的销售报告，请查收。"),
        ("big5", "這是上個月的銷售報告，請查收。"),
        ("cp949", "지난달 판매 보고서입니다. 확인해 주세요."),
        ("shift_jis", "名前,都市\n田中,東京\n佐藤,大阪\n"),
    ],
    ids=lambda value: value[:12],
)
def test_a_common_code_page_is_recognised(encoding, text):
    assert decode_text(text.encode(encoding)).text == text


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
    ],
)
@given(text=st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff")))
@example(text="")
@example(text="a\u200bb\u200bc")
@example(text="+/v8 hello")
@example(text="# coding: latin-1\nname = 'é'")
@example(text="\x1b[31mred\x1b[0m\n" * 20)
def test_unicode_is_read_exactly_and_written_back_the_same(mark, encoding, text):
    data = mark + text.encode(encoding)
    decoded = decode_text(data)
    assert (decoded.text, decoded.encode(text)) == (text, data)


@pytest.mark.parametrize(
    "data",
    [
        b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
        b"%PDF-1.4\n%\x93\x8c\x8b\x9e\n1 0 obj << /Type /Catalog >> endobj\n",
        gzip.compress(b"hello " * 50, mtime=0),
        struct.pack("100i", *range(100)),
        "UTF-16 without its mark".encode("utf-16-le"),
    ],
    ids=["png", "pdf", "gzip", "numbers", "unmarked"],
)
def test_binary_is_refused(data):
    assert decode_text(data) is None


@pytest.mark.parametrize(
    ("encoding", "text"), [("iso-8859-2", "Zażółć"), ("iso-2022-jp", "売上"), ("cp1250", "Plzeň")]
)
def test_a_page_may_name_any_encoding(encoding, text):
    page = f'<meta charset="{encoding}"><p>{text}</p>'
    assert decode_page(page.encode(encoding)).text == page


@pytest.mark.parametrize("text", ["hello", "a,b\n1,2\n" * 50, "#!/bin/sh\necho hi\n"])
def test_an_edit_to_ascii_is_saved_as_utf_8(text):
    assert decode_text(text.encode()).encode(f"{text} é 🙂") == f"{text} é 🙂".encode()


@pytest.mark.parametrize(
    "text", ["hello", "#!/usr/bin/env python\n# coding: cp1252\n", '<meta charset="koi8-r">', "é"]
)
def test_plain_text_reaches_a_chat_byte_for_byte(text):
    assert decode_text(text.encode()).encoding_for_chat == "utf-8"


@pytest.mark.parametrize("encoding", ["utf-8", "cp932"])
@pytest.mark.parametrize("shift", range(3))
@pytest.mark.parametrize("sentence", ["これは売上報告書です。", "これは売上報告書です.\n"])
def test_a_text_is_read_wherever_its_sample_ends(encoding, shift, sentence):
    text = "x" * shift + sentence * (SAMPLE_BYTES // 4)
    assert decode_text(text.encode(encoding)).text == text


def test_each_line_of_a_commands_output_may_have_its_own_encoding():
    lines = {"utf-8": "Größe\n", "cp1252": "café au lait\r\n", "cp1251": "Отчёт о продажах"}
    output = b"".join(line.encode(encoding) for encoding, line in lines.items())
    assert decode_output(output) == "".join(lines.values())


def test_a_commands_output_is_shown_even_if_it_is_binary():
    assert "hello" in decode_output(gzip.compress(b"hello", compresslevel=0, mtime=0))
