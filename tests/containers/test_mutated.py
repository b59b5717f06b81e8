from tools.fuzz_containers import is_accepted, mutated, seeds


def test_mutated_files_are_read_or_rejected_with_one_of_our_errors():
    assert all(is_accepted(kind, blob) for kind, blob, _ in seeds())
    fates = {(kind, is_accepted(kind, blob)) for kind, blob in map(mutated, range(600))}
    assert fates == {(kind, fate) for kind, _, _ in seeds() for fate in (True, False)}
