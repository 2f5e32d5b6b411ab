from pathlib import Path

import pytest

pytestmark = pytest.mark.peers
PARAGRAPHS = [
    "Knead the dough, let it rise,\r\nand bake for forty minutes.",
    "The train to Zürich leaves from platform four.",
    "Feed the kitten twice a day.",
]


@pytest.mark.parametrize(("question", "wanted"), [("How is bread made?", 0), ("Looking after a young cat", 2)])
def test_the_answer_shares_its_meaning_with_the_question_and_no_word(run, question, wanted):
    Path("notes.txt").write_text("\r\n \r\n".join(PARAGRAPHS), "utf-8-sig")
    title, best, *others = run("search.py", question, "notes.txt").splitlines()
    assert "3 paragraphs" in title
    assert best.split()[1:] == PARAGRAPHS[wanted].split()
    assert float(best.split()[0]) > float(others[0].split()[0]) + 0.2


def test_it_searches_the_manual_by_default(run):
    assert "truncated" in run("search.py")


def test_a_missing_file_is_named(run):
    with pytest.raises(SystemExit, match=r"cannot read absent\.txt: No such"):
        run("search.py", "why", "absent.txt")
