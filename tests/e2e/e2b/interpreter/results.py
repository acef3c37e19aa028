"""Tables, pictures and the data of charts."""

import base64

from e2b_code_interpreter import Sandbox

box = Sandbox.create()


def results(code):
    execution = box.run_code(code)
    assert execution.error is None, execution.error
    return execution.results


def chart(code):
    (figure,) = results(f"{code}\nplt.show()")
    assert base64.b64decode(figure.png).startswith(b"\x89PNG")
    return figure.chart


results("import matplotlib.pyplot as plt, pandas as pd; plt.rc('figure', dpi=30)")

(table,) = results("pd.DataFrame({'n': [1.5, None], 7: pd.to_datetime(['2020-01-02', None])})")
assert table.is_main_result and "<table" in table.html
assert table.data == {"n": [1.5, None], "7": ["2020-01-02T00:00:00", None]}

(raw,) = results("display({'text/markdown': '*a*', 'text/x-own': 'b'}, raw=True)")
assert (raw.markdown, raw.extra, raw.is_main_result) == ("*a*", {"text/x-own": "b"}, False)

(saved,) = results("from PIL import Image; Image.new('RGB', (2, 2)).save('dot.png')")
assert saved.png and box.files.exists("dot.png")

line = chart("""
plt.plot(pd.to_datetime(['2020-01-01', '2020-01-02']), [5, 5], label='flat')
plt.axhline(1); plt.yscale('log'); plt.ylabel('Mass (kg)'); plt.title('T')""")
assert (line.type, line.title, line.y_unit) == ("line", "T", "kg")
assert (line.x_scale, line.y_scale) == ("datetime", "log")
assert [(e.label, e.points[1]) for e in line.elements] == [
    ("flat", ("2020-01-02T00:00:00+00:00", 5))
]

whole = chart("""
figure, ax = plt.subplots(2, 3); figure.suptitle('all'); ax = ax.flatten()
ax[0].barh(['a', 'b'], [3, 3]); ax[0].set_ylabel('who')
pd.DataFrame({'p': [1, 2], 'q': [3, 4]}, index=['x', 'y']).plot.bar(ax=ax[1])
ax[2].pie([3, 1], labels=['most', 'rest'])
ax[3].boxplot([[1, 2, 3, 4, 50]], tick_labels=['k'], orientation='horizontal')
ax[4].scatter(['u', 'v'], [1, 2])
ax[5].imshow([[1]])""")
flat, grouped, pie, boxes, scatter, other = whole.elements
assert (whole.type, whole.title, other.type) == ("superchart", "all", "unknown")
assert (flat.x_label, [(e.label, e.value) for e in flat.elements]) == ("who", [("a", 3), ("b", 3)])
assert [f"{e.group}{e.label}{e.value:g}" for e in grouped.elements] == ["px1", "py2", "qx3", "qy4"]
assert [(e.label, e.angle) for e in pie.elements] == [("most", 270), ("rest", 90)]
assert [list(vars(e).values()) for e in boxes.elements] == [["k", 1, 2, 3, 4, 4, [50]]]
assert (scatter.x_scale, scatter.elements[0].points) == ("categorical", [("u", 1), ("v", 2)])
