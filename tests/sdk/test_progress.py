from veilstat_client import progress_bar


def test_the_bar_redraws_one_line_and_ends_full(curator, capsys):
    dataset = curator.upload({"town": ["Aa", "Bb"]})
    curator.risk.assess(dataset, ["town"]).wait(on_progress=progress_bar)
    shown = capsys.readouterr().err
    assert shown.count("\n") == 1
    assert shown.split("\r")[-1].split() == ["[" + "#" * 24 + "]", "100%", "done"]
