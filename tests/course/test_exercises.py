"""nbval runs each lesson with its exercise unsolved. This answers it, after only the cells it needs."""

from functools import reduce

import pytest

from tests.analysis.reading import thorough_but
from tests.course.lessons import LESSONS, printed, source
from tests.course.other_answers import OTHER_ANSWERS

BY_NAME = {lesson.name: lesson for lesson in LESSONS}
# Likely mistakes: a part of the solution, what stands in its place, and what the check then says.
MISTAKES = {
    "01_first_kernel": [("Bias, j * BN", "Bias, i * BM", "C[0, 6")],
    "02_tiles": [("range(W.shape[0])", "range(3)", "Y[3, ")],
    "03_reductions": [
        ("ROWS=4", "ROWS=1", "spans several warps"),
        (", fill=-math.inf", "", "5 of 10 elements"),
    ],
    "04_fusion": [("i * 256 - 1", "i * 256 + 1", "Change is wrong")],
    "05_mixed_precision": [('"warps": 1', '"warps": 2', "st.b64"), ("512", "2048", "no longer 512")],
    "06_reading_the_ir": [("8, 3", "16, 3", "not move 16 bytes"), ("3 * 64", "64", "not take 4096 bytes")],
    "07_bank_conflicts": [("16: 2", "16: 1", "reads of float16"), ("64: 1", "64: 3", "a smaller one")],
    "08_register_pressure": [("normalized(b)", "normalized(a)", "OutB is wrong")],
    "09_barriers": [
        ("te.wait()\n            te.barrier()", "te.barrier()\n            te.wait()", "reports barrier"),
        ("            upper,", "            te.wait()\n            upper,", "does not overlap"),
        ("            te.store", "            te.barrier()\n            te.store", "one barrier is enough"),
    ],
    "10_buffers": [("-np.inf", "-100", "smaller still")],
    "11_coordinates": [("[-2, 3]", "[1, 4]", "at offset 37")],
    "12_descriptors_and_transforms": [
        (
            "transform_tensor_descriptor(pitched(6), keep, [[0], [1]], [[1], [0]])",
            "make_naive_tensor_descriptor_packed([6, 4])",
            "offsets[0, 1] is 1",
        )
    ],
    "13_views": [("[5]", "[4]", "diagonal[1] is 5")],
    "14_encodings": [
        (
            "[[8], [2, 4]], [[1, 2]], [[0, 0]], [2], [1]",
            "[[8], [4, 2]], [[1, 2]], [[0, 1]], [2], [0]",
            "[0, 2]",
        )
    ],
    "15_distributions": [("2, 7", "2, 11", "rows [34, 42]"), ("2, 7", "0, 71", "lanes 0 to 31")],
    "16_tiles_in_registers": [("row == column", "row == y[1]", "tile is wrong")],
    "17_windows": [("[8, 8]]", "[8, 8], [4, 4]]", "fewer would do"), (", [8, 8]]", "]", "copy[8, 8]")],
    "18_sweeps": [("[1, 4]", "[1, 2]", "shape (4,)"), ("[1, 4]", "[1, 16]", "stops with LayoutError")],
    "19_rmsnorm": [("[2, 4, 8, 4]", "[4, 4, 8, 4]", "[512, 256]")],
    "20_gemm": [
        ('"BK": 64, "stages": 4', '"BK": 128, "stages": 2', "with 2 stages"),
        ("256", "128", "no longer"),
    ],
    "21_benchmarking_and_tuning": [("te.maximum(peak, ", "(", "WIDTH=64")],
    "22_attention": [("query = i * BM + ", "query = ", "O[64, ")],
    "23_distributed": [("inbox[step], 0, 256, right", "X, 0, 256, right", "Y[0, 0] is 3001")],
    "24_attention_backward": [("query = m + ", "query = ", "dQ[64, ")],
    "25_gathers": [("(keys // PAGE,)", "(keys,)", "S[0, 1]")],
    "26_your_triton_kernel": [("tl.max(", "tl.min(", "Y is wrong")],
    "27_your_cuda_kernel": [
        ("    __syncthreads();\n", "", "reports barrier"),
        ("half > 0", "half > 1", "sums is wrong"),
    ],
    "28_values": [("-3e38", "0", "O is wrong")],
    "29_targets": [("200 * 1024", "32 * 1024", "two do not fit"), ('"BN": 128', '"BN": 64', "too small")],
    "30_verdicts_and_traces": [('"BN": 192', '"BN": 128', "192 tiles")],
}


def test_only_a_right_answer_passes(lesson, learner):
    for cell in lesson.setup:
        learner.run(source(cell))
    assert printed(lesson.check).startswith("Not yet: ")  # nbval holds the starter to this
    learner.run(source(lesson.starter))
    for right, wrong, words in MISTAKES[lesson.name]:
        assert right in lesson.solution
        problem, _, hint = learner.verdict(lesson, lesson.solution.replace(right, wrong)).partition(
            "\nHint: "
        )
        assert problem.startswith("Not yet: ") and words in problem + hint and hint.strip(), problem
    assert (verdict := learner.verdict(lesson, lesson.solution)).startswith("Right: "), verdict


@pytest.mark.parametrize("lesson", thorough_but(BY_NAME, "10_buffers", "14_encodings", "17_windows"))
def test_other_right_answers_pass(lesson, learner):
    lesson = BY_NAME[lesson]
    for cell in (*lesson.setup, lesson.starter):
        learner.run(source(cell))
    assert len(OTHER_ANSWERS[lesson.name]) >= 2
    for answer in OTHER_ANSWERS[lesson.name]:
        if isinstance(answer, dict):
            assert all(old in lesson.solution for old in answer)
            answer = reduce(lambda code, change: code.replace(*change), answer.items(), lesson.solution)
        assert (verdict := learner.verdict(lesson, answer)).startswith("Right: "), f"{answer}\n{verdict}"


@pytest.mark.gpu
def test_the_whole_lesson_runs_on_a_gpu(lesson, learner):
    for cell in lesson.code:
        text, value = learner.run(source(cell))
        if any(output.get("data", {}).get("text/plain") == ["True"] for output in cell["outputs"]):
            assert value, source(cell)
    assert text.startswith("Not yet: ")
    assert (verdict := learner.verdict(lesson, lesson.solution)).startswith("Right: "), verdict


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("expect_close('Y', [1, float('nan')], [1, 2], tolerance=9)", "Y[1] is nan, and should be 2"),
        ("expect_close('Y', [1], [1, 1])", "shape (1,), not (2,)"),
        ("expect_close('Y', ..., [1])", "stops with TypeError"),
        ("expect(answer, 'no')", "stops with NameError: name 'answer'"),
    ],
)
def test_a_check_gives_a_hint_whatever_goes_wrong(learner, body, words):
    text, _ = learner.run(f"from course import *\nwith check('good', hint='look'):\n    {body}")
    assert text.startswith("Not yet: ") and words in text and text.endswith("\nHint: look\n")
