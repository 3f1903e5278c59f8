import pytest

from hf_apneap.errors import InputError
from hf_apneap.fixing.folder import Folder
from hf_apneap.fixing.lists import read_lists


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_keep_list_is_read_as_an_editor_saves_it(encoding, tmp_path):
    folder, values = Folder(tmp_path), ["Hélène Lefèvre", "14 rue de l'Église, Orléans"]
    folder.lists.mkdir()
    folder.keep_values.write_text("\r\n\r\n".join(values), encoding, newline="")
    assert read_lists(folder).kept == values


def test_a_keep_list_in_a_doubtful_encoding_is_not_guessed_at(tmp_path):
    folder = Folder(tmp_path)
    folder.lists.mkdir()
    folder.keep_values.write_text("Hélène Lefèvre", "cp1252")
    with pytest.raises(InputError, match="save it as UTF-8"):
        read_lists(folder)


def test_a_keep_list_that_was_emptied_keeps_nothing(tmp_path):
    folder = Folder(tmp_path)
    folder.lists.mkdir()
    folder.keep_values.write_text("\n", "utf-8-sig")
    assert read_lists(folder).kept == []
