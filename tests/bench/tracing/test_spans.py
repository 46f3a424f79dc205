from tests.bench.tracing.made_up import document, loaded


def spans_of(timeline, kind):
    return [span for span in timeline.spans if span.track.kind == kind]


def test_a_roles_spans_follow_each_other_and_count_tiles_and_iterations(tmp_path):
    (timeline,) = loaded(tmp_path).timelines()
    assert (timeline.origin, timeline.block, timeline.cycles) == ("measured", 1, 400)
    found = [(s.kind, s.start, s.end, s.tile, s.iteration) for s in spans_of(timeline, "compute")]
    assert found[:6] == [
        ("wait full", 0, 100, 0, 0),
        ("issue", 100, 110, 0, 0),
        ("wait full", 110, 130, 0, 1),
        ("issue", 130, 140, 0, 1),
        ("work", 140, 200, 0, None),
        ("wait full", 200, 300, 1, 0),
    ]


def test_a_wait_is_tied_to_the_issue_of_its_own_load(tmp_path):
    (timeline,) = loaded(tmp_path).timelines()
    waits = [span for span in timeline.spans if span.kind == "wait full"]
    assert [(span.cause.label, span.cause.start) for span in waits] == [
        ("TMA", at) for at in (1, 11, 170, 180)
    ]


def test_dots_take_the_tensor_cores_in_turn_and_are_said_to_be_inferred(tmp_path):
    (timeline,) = loaded(tmp_path).timelines()
    assert [(s.start, s.end) for s in spans_of(timeline, "tensor")] == [
        (100, 140),
        (140, 180),
        (300, 340),
        (340, 380),
    ]
    assert "inferred" in " ".join(timeline.notes)


def test_a_role_that_was_cut_short_says_so(tmp_path):
    given = document()
    assert "missing" not in " ".join(loaded(tmp_path, given).timelines()[0].notes)
    given["launches"][0]["details"][0]["roles"][0]["is_cut"] = True
    assert "missing" in " ".join(loaded(tmp_path, given).timelines()[0].notes)
