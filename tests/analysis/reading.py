def findings(compiled, code):
    return [each for each in compiled.static_diagnostics() if each.code == code]


def text_of(diagnostic):
    return diagnostic.loc.text.strip()
