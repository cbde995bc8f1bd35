import pytest

from sion._native.bm25_words import terms


def words(text, is_query=True):
    return [term.decode() for term in terms(text, is_query=is_query)]


def finds(query, document):
    return set() < set(words(query)) <= set(words(document, is_query=False))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Summarizes REPORTS, running", "summar report run"),
        ("read_file read-file a.b/c", "read file read file a b c"),
        ("readFile HTTPServer getURLs parseJSON", "read file http server get url pars json"),
        ("utf8Decode sha256 3D B2B 1.5", "utf8 decod sha256 3d b2b 1 5"),
        ("ＦＵＬＬ ﬁle ①", "full file 1"),
        ("Straße STRASSE", "strass strass"),
        ("cafe\u0301 CAFÉ", "café café"),
        ("ΟΔΟΣ οδος приветМир İzmir", "οδοσ οδοσ привет мир izmir"),
        ("हिन्दी भाषा। كَتَبَ", "हिन्दी भाषा كَتَبَ"),
        ("\ufeffhy\u00adphen\r\nzero\u200bwidth", "hyphen zero width"),
        ("a\0b\ud800c😀d \u0301", "a b c d"),
        ("東京都 猫 GPU加速", "東京 京都 猫 gpu 加速"),
        ("ﾃﾞｰﾀ", "デー ータ"),
        ("𠮷野 葛\U000e0100城", "𠮷野 葛城"),
    ],
)
def test_a_querys_terms(text, expected):
    assert words(text) == expected.split()


@pytest.mark.parametrize(
    ("query", "document"),
    [
        ("北京", "我住在北京市"),
        ("猫", "我的猫很可爱"),
        ("会議", "明日の会議は十時です"),
        ("ไทย", "ภาษาไทยง่าย"),
        ("ดี", "อากาศดีมาก"),
        ("กร", "กรุงเทพ"),
        ("서울", "서울에서 만나요"),
        ("github", "on GitHub"),
        ("hub", "on GitHub"),
        ("readFile", "read_file"),
    ],
)
def test_a_query_finds_its_words_inside_longer_ones(query, document):
    assert finds(query, document)


def test_pairs_keep_their_order_and_stop_at_punctuation():
    assert not finds("京北", "北京")
    assert not finds("北京", "东北。京都")


def test_a_long_word_is_known_by_its_start():
    assert words("x" * 100_000) == ["x" * 63]
    assert words("𐐨" * 100) == ["𐐨" * 63]


def test_a_pile_of_marks_is_cut_to_thirty():
    assert words("x" + "\u0301\u0316" * 500_000 + " y") == [
        "x" + "\u0316" * 15 + "\u0301" * 15,
        "y",
    ]


def test_every_character_can_be_read():
    everything = "".join(map(chr, [*range(0x3500), *range(0x3500, 0x110000, 23)]))
    for text in (everything, " ".join(everything)):
        assert all(words(text, is_query=False))
