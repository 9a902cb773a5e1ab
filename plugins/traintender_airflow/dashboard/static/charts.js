// Draws each `[data-plot]` when it comes into view, in the colours of the theme, and again when its figure changes.
//
// The figure is Plotly's JSON. Its layout passes through, with shapes, annotations and any number of axes. The reader's
// zoom lasts while an axis keeps its title and type, and a series stays hidden while it keeps its name.
"use strict";
{
  const DEFAULT_HEIGHT = 240;
  const LEGEND = { rowHeight: 19, swatchWidth: 46, letterWidth: 6.4 }; // pixels, as Plotly lays it out
  const BUTTONS = [["zoom2d", "pan2d", "resetScale2d", "toImage"]];
  const drawn = new Map(); // what each watched box shows
  const inView = new Set();

  function withHiddenKept(traces, earlier = []) {
    const seriesOf = (trace) => trace.legendgroup ?? trace.name;
    const visibility = new Map(earlier.filter(seriesOf).map((trace) => [seriesOf(trace), trace.visible]));
    return traces.map((trace) => ({
      showlegend: Boolean(trace.name),
      ...trace,
      visible: visibility.get(seriesOf(trace)) ?? trace.visible ?? true,
    }));
  }

  // Plotly cuts off what does not fit. Its texts are markup, in which an entity is one letter.
  const lettersOf = (text) => String(text).match(/&#?\w+;|./gsu) ?? [];

  function wrapped(text, pixels, mostLines = Infinity) {
    const [letters, perLine] = [lettersOf(text), Math.max(Math.floor(pixels / LEGEND.letterWidth), 8)];
    if (letters.length > mostLines * perLine) letters.splice(perLine - 1, letters.length - mostLines * perLine + 1, "…");
    const lines = [];
    while (letters.length) {
      const gap = letters.lastIndexOf(" ", perLine);
      const breaksAtGap = letters.length > perLine && gap > perLine / 2 && letters.length - gap <= perLine;
      lines.push(letters.splice(0, breaksAtGap ? gap + 1 : perLine).join(""));
    }
    return lines.join("<br>");
  }

  function fitNames(traces, layout, width) {
    for (const trace of traces.filter((trace) => trace.showlegend && trace.name)) {
      trace.legendgroup ??= trace.name;
      trace.name = wrapped(trace.name, width - LEGEND.swatchWidth);
    }
    layout.yaxis.ticktext &&= layout.yaxis.ticktext.map((text) => wrapped(text, 0.42 * width, 2));
  }

  // A chart grows by its legend, which would otherwise leave a small one no room for its curves.
  function legendHeight(traces, width) {
    const names = traces.filter((trace) => trace.showlegend && trace.name).map((trace) => trace.name.split("<br>"));
    const widths = names.map(([first]) => LEGEND.swatchWidth + LEGEND.letterWidth * lettersOf(first).length);
    const fitsOneRow = widths.reduce((sum, one) => sum + one, 0) <= width;
    const columns = Math.max(fitsOneRow ? names.length : Math.floor(width / Math.max(...widths)), 1);
    return LEGEND.rowHeight * Math.ceil(names.flat().length / columns);
  }

  function themed(layout) {
    const style = getComputedStyle(document.documentElement);
    const [text, muted, line, card] = ["--text", "--muted", "--line", "--card"].map((name) => style.getPropertyValue(name));
    const axes = Object.entries({ xaxis: {}, yaxis: {}, ...layout }).filter(([key]) => /^[xy]axis\d*$/.test(key));
    const axis = (own) => ({
      gridcolor: line,
      zeroline: false,
      automargin: true,
      exponentformat: "B",
      ticklabelstandoff: 4,
      uirevision: JSON.stringify([own.title?.text, own.type]),
      ...own,
      title: { standoff: 8, font: { size: 11 }, ...own.title },
    });
    return {
      modebar: { uirevision: "kept", bgcolor: card, color: muted, activecolor: text },
      showlegend: true,
      margin: { l: 10, r: 12, t: 8, b: 10 },
      font: { family: style.fontFamily, size: 11, color: muted },
      hoverlabel: { namelength: -1, bgcolor: card, bordercolor: line, font: { color: text } },
      paper_bgcolor: card,
      plot_bgcolor: card,
      ...layout,
      legend: { orientation: "h", xref: "container", x: 0, yref: "container", y: 0, yanchor: "bottom", traceorder: "normal", maxheight: 0.7, ...layout.legend },
      ...Object.fromEntries(axes.map(([key, own]) => [key, axis(own)])),
    };
  }

  function draw(box) {
    const width = box.clientWidth;
    const state = [document.documentElement.dataset.theme, width, box.dataset.plot].join();
    if (!width || drawn.get(box) === state) return;
    drawn.set(box, state);
    const figure = JSON.parse(box.dataset.plot);
    const [traces, layout] = [withHiddenKept(figure.data, box.data), themed(figure.layout)];
    fitNames(traces, layout, width - 10);
    const height = (layout.height ?? DEFAULT_HEIGHT) + (layout.showlegend ? legendHeight(traces, width - 10) : 0);
    box.style.height = `${height}px`;
    Plotly.react(box, traces, { ...layout, width, height }, { displaylogo: false, showTips: false, modeBarButtons: BUTTONS });
  }

  const drawThoseInView = () => inView.forEach(draw);
  const widths = new ResizeObserver(() => requestAnimationFrame(drawThoseInView));
  const sight = new IntersectionObserver((entries) => {
    for (const { target, isIntersecting } of entries) isIntersecting && drawn.has(target) ? inView.add(target) : inView.delete(target);
    drawThoseInView();
  });

  function watch() {
    const boxes = new Set(document.querySelectorAll("[data-plot]"));
    for (const box of [...drawn.keys()].filter((box) => !boxes.has(box))) {
      [sight, widths].forEach((observer) => observer.unobserve(box));
      [drawn, inView].forEach((known) => known.delete(box));
      Plotly.purge(box);
    }
    for (const box of [...boxes].filter((box) => !drawn.has(box))) {
      drawn.set(box, "");
      [sight, widths].forEach((observer) => observer.observe(box));
    }
    drawThoseInView();
  }

  watch();
  document.addEventListener("traintender:theme", drawThoseInView);
  document.addEventListener("traintender:refreshed", watch);
}
