from tileexplore.console import progress


def test_a_disabled_bar_lets_the_work_go_on(capsys):
    with progress("simulating", 4, delay=0, disable=True) as advance:
        advance(1)
        advance(3, "checking")
    assert not capsys.readouterr().err
