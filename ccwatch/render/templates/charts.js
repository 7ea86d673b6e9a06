// Draws the timeline and the context chart with Plotly, from the data of render/zoomable.py.
(() => {
  "use strict";
  const ROW_PX = 24, CHARACTER_PX = 6.6, DAY_MS = 864e5;
  const TICK_STEPS_MS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 10800, 21600].map((s) => s * 1000);

  const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
  // Plotly reads some HTML tags in text, and names must stay text.
  const escaped = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
  const cut = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
  const lines = (...texts) => texts.filter(Boolean).map(escaped).join("<br>");

  // Clock times at round values, in the parts of the axis that are not folded.
  function clockTicks(data, [from, to], pxPerMs) {
    const step = TICK_STEPS_MS.find((ms) => ms * pxPerMs >= 90) ?? DAY_MS;
    const starts = [{ right: 0, clock: data.clock }, ...data.folds];
    const tickvals = [], ticktext = [];
    let lastDay;
    starts.forEach(({ right: start, clock }, nth) => {
      const first = Math.max(start, from), end = Math.min(data.folds[nth]?.left ?? data.length, to);
      const places = first === start && start <= end ? [start] : [];
      const round = Math.ceil((clock + first - start) / step) * step - clock + start;
      for (let x = round; x <= end; x += step) places.push(x);
      for (const x of places) {
        if (tickvals.length && (x - tickvals.at(-1)) * pxPerMs < 76) continue;
        const [day, time] = new Date(clock + x - start).toISOString().split("T");
        tickvals.push(x);
        ticktext.push(time.slice(0, step < 60000 ? 8 : 5) + (day === lastDay ? "" : `<br>${day}`));
        lastDay = day;
      }
    });
    return { tickvals, ticktext };
  }

  function timeline(data) {
    const figure = (range, width) => {
      const [from, to] = range, maxName = width < 600 ? 10 : 32;
      const names = data.lanes.map((name) => cut(name, maxName));
      const left = 14 + CHARACTER_PX * Math.max(4, ...names.map((name) => name.length));
      const pxPerMs = (width - left - 12) / (to - from), rows = data.laneRows.at(-1);
      const visiblePx = (part) => (Math.min(part.right, to) - Math.max(part.left, from)) * pxPerMs;
      const traces = data.kinds.map((kind, nth) => {
        const bars = data.bars.filter((bar) => bar.kind === nth);
        return {
          type: "bar", orientation: "h", width: 0.8, showlegend: false,
          base: bars.map((bar) => bar.left), y: bars.map((bar) => bar.row),
          x: bars.map((bar) => Math.max(bar.right - bar.left, 2 / pxPerMs)),
          marker: { color: colour(`k${nth}`), line: { color: colour("card"), width: bars.map((bar) => +(visiblePx(bar) > 8)) } },
          customdata: bars.map((bar) => bar.href), hoverinfo: "text",
          hovertext: bars.map((bar) => lines(`${bar.label}: ${bar.took}`, `${kind}, from ${bar.at}`, data.lanes[bar.lane])),
        };
      });
      const labelled = data.bars.filter((bar) => visiblePx(bar) > 44);
      traces.push({
        type: "scatter", mode: "text", hoverinfo: "skip", showlegend: false, textposition: "middle right",
        textfont: { color: "#fff", size: 11 }, y: labelled.map((bar) => bar.row),
        x: labelled.map((bar) => Math.max(bar.left, from) + 4 / pxPerMs),
        text: labelled.map((bar) => escaped(cut(`${bar.label} · ${bar.took}`, Math.floor((visiblePx(bar) - 8) / CHARACTER_PX)))),
      });
      const folds = data.folds.filter((fold) => visiblePx(fold) > 0);
      // Where there is no room for every label, the longest pauses keep theirs.
      const taken = [];
      const annotations = [...folds].sort((a, b) => b.ms - a.ms).flatMap((fold) => {
        const x = (Math.max(fold.left, from) + Math.min(fold.right, to)) / 2;
        if (taken.some((other) => Math.abs(x - other) * pxPerMs < 60)) return [];
        taken.push(x);
        return [{ x, y: 1, yref: "paper", yanchor: "bottom", text: fold.took, showarrow: false, font: { size: 11 } }];
      });
      const shapes = [
        ...folds.map((fold) => ({
          type: "rect", x0: fold.left, x1: fold.right, yref: "paper", y0: 0, y1: 1,
          fillcolor: colour("rule"), line: { width: 0 }, layer: "below",
        })),
        ...data.laneRows.slice(1).map((row) => ({
          type: "line", xref: "paper", x0: 0, x1: 1, y0: row - 0.5, y1: row - 0.5,
          line: { color: colour("rule"), width: 1 }, layer: "below",
        })),
      ];
      return [traces, {
        height: 68 + rows * (rows < 4 ? 1.5 * ROW_PX : rows > 30 ? 0.7 * ROW_PX : ROW_PX), barmode: "overlay", shapes, annotations,
        margin: { l: left, r: 12, t: 24, b: 44 }, hovermode: "closest",
        xaxis: { showgrid: false, ticks: "outside", tickangle: 0, ...clockTicks(data, range, pxPerMs) },
        yaxis: { range: [rows - 0.5, -0.5], showgrid: false, tickvals: data.laneRows.slice(0, -1), ticktext: names.map(escaped), ticklabelstandoff: 6 },
      }];
    };
    return {
      figure, whole: [0, data.length], minSpan: 200, headings: ["step", "took", "kind", "started", "by"],
      rows: () => data.bars.map((bar) => [bar.href, bar.label, bar.took, data.kinds[bar.kind], bar.at, data.lanes[bar.lane]]),
    };
  }

  function context(data) {
    const points = data.points.map((point, nth) => ({ ...point, turn: nth + 1 }));
    const rebuilt = (point) => (point.rebuild ? `cache rebuilt: ${point.rebuild}` : "");
    const trace = (name, own, style) => ({
      type: "scatter", mode: "markers", name, x: own.map((point) => point.turn), y: own.map((point) => point.tokens),
      customdata: own.map((point) => point.href), hoverinfo: "text",
      hovertext: own.map((p) => lines(`Turn ${p.turn}, ${p.at}: ${p.size} tokens`, `${p.change}, mostly ${p.source}`, rebuilt(p))),
      ...style,
    });
    const figure = ([from, to], width) => [
      [
        trace("Context", points, {
          mode: width / (to - from) > 9 ? "lines+markers" : "lines", fill: "tozeroy", fillcolor: `${colour("c0")}26`,
          line: { color: colour("c0"), width: 2 }, marker: { size: 5 },
        }),
        trace("Cache rebuild", points.filter((point) => point.rebuild), { marker: { color: colour("c1"), symbol: "diamond", size: 10 } }),
        trace("Compaction", points.filter((point) => point.isCompacted), { marker: { color: colour("c3"), symbol: "triangle-down", size: 14 } }),
      ],
      {
        height: 300, margin: { l: 44, r: 12, t: 30, b: 40 }, hovermode: "closest", hoverdistance: 60, showlegend: true,
        legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
        xaxis: { title: { text: "turn", standoff: 4, font: { size: 12 } }, showgrid: false, tickformat: ",d", ...(to - from < 12 && { dtick: 1 }) },
        yaxis: { range: [0, 1.2 * Math.max(...points.map((point) => point.tokens))], tickformat: "~s", gridcolor: colour("rule") },
        annotations: data.jumps.map((nth, rank) => ({
          x: nth + 1, y: points[nth].tokens, text: `<b>${rank + 1}</b>`, ax: 0, ay: -22,
          arrowhead: 0, arrowwidth: 1, arrowcolor: colour("faint"), font: { color: colour("text") },
        })),
      },
    ];
    return {
      figure, whole: [0.5, points.length + 0.5], minSpan: 4, headings: ["turn", "at", "context", "change", "mostly from", ""],
      rows: () => points.map((p) => [p.href, p.turn, p.at, p.size, p.change, p.source, rebuilt(p)]),
    };
  }

  // Lists what the chart shows on hover. It can be thousands of rows, so it is built when opened.
  function addTable(details, chart) {
    const box = Object.assign(document.createElement("div"), { className: "scroll", tabIndex: 0 });
    const table = box.appendChild(document.createElement("table"));
    const head = table.createTHead().insertRow(), body = table.createTBody();
    for (const textContent of chart.headings) head.append(Object.assign(document.createElement("th"), { textContent }));
    for (const [href, first, ...others] of chart.rows()) {
      const row = body.appendChild(document.createElement("tr"));
      row.insertCell().append(href ? Object.assign(document.createElement("a"), { href, textContent: first }) : first);
      for (const text of others) row.insertCell().append(text);
    }
    details.append(box);
  }

  async function start(section) {
    const data = JSON.parse(section.querySelector("script").textContent);
    const chart = { timeline, context }[section.dataset.chart](data);
    const canvas = section.querySelector(".canvas"), [first, last] = chart.whole;
    let range = chart.whole;

    function draw([from, to] = range) {
      const span = Math.min(Math.max(to - from, chart.minSpan), last - first);
      const left = Math.min(Math.max((from + to - span) / 2, first), last - span);
      range = [left, left + span];
      const [traces, layout] = chart.figure(range, canvas.clientWidth);
      Object.assign(layout.xaxis, { range: [...range], zeroline: false, tickcolor: colour("rule") });
      Object.assign(layout.yaxis, { fixedrange: true, zeroline: false });
      return Plotly.react(canvas, traces, {
        ...layout, width: canvas.clientWidth, dragmode: "pan", paper_bgcolor: colour("card"), plot_bgcolor: colour("card"),
        font: { family: "system-ui, sans-serif", size: 12, color: colour("faint") },
        hoverlabel: { bgcolor: colour("text"), bordercolor: colour("text"), font: { color: colour("card") }, align: "left" },
      }, { displayModeBar: false, doubleClick: false, showTips: false });
    }
    const zoom = (factor, at = 0.5) => {
      const span = range[1] - range[0], fixed = range[0] + at * span;
      draw([fixed - at * span * factor, fixed + (1 - at) * span * factor]);
    };

    canvas.replaceChildren();
    await draw();
    canvas.on("plotly_relayout", () => draw(canvas.layout.xaxis.range));
    canvas.on("plotly_click", ({ points: [{ customdata }] }) => customdata && location.assign(customdata));
    canvas.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return; // a plain wheel scrolls the page
      event.preventDefault();
      const box = canvas.querySelector(".nsewdrag").getBoundingClientRect();
      zoom(Math.exp(Math.max(-40, Math.min(40, event.deltaY)) / 100), (event.clientX - box.left) / box.width);
    }, { passive: false });
    section.addEventListener("click", ({ target: { dataset } }) => {
      const span = range[1] - range[0];
      if (dataset.zoom) zoom(+dataset.zoom);
      if (dataset.pan) draw(range.map((x) => x + span * dataset.pan));
      if (dataset.step) {
        const { left, right } = data.bars[dataset.step];
        draw([left - (right - left), right + (right - left)]);
        canvas.scrollIntoView({ block: "nearest" });
      }
    });
    const details = section.querySelector("details");
    details.addEventListener("toggle", () => addTable(details, chart), { once: true });
    addEventListener("resize", () => draw());
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => draw());
    for (const control of section.querySelectorAll("[hidden]")) control.hidden = false;
  }

  document.querySelectorAll("[data-chart]").forEach(start);
})();
