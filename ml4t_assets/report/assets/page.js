"use strict";
(() => {
  const root = document.documentElement;
  const each = (selector, action) => document.querySelectorAll(selector).forEach(action);
  const onClick = (selector, action) => each(selector, (element) => {
    element.addEventListener("click", () => action(element));
  });

  // Charts

  const axis = {
    gridcolor: "var(--rule)", zerolinecolor: "var(--grey)", ticks: "", ticklabelstandoff: 5,
    title: { standoff: 10, font: { size: 12 } },
  };
  const template = {
    layout: {
      font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "var(--soft)" },
      paper_bgcolor: "var(--paper)",
      plot_bgcolor: "var(--paper)",
      colorway: ["var(--blue)", "var(--amber)", "var(--green)", "var(--red)", "var(--purple)"],
      margin: { l: 10, r: 22, t: 26, b: 10 },
      bargap: 0.3,
      hoverlabel: { namelength: -1, bgcolor: "var(--paper)", bordercolor: "var(--grey)", font: { color: "var(--ink)" } },
      modebar: { bgcolor: "var(--paper)", color: "var(--grey)", activecolor: "var(--ink)" },
      xaxis: { ...axis, automargin: "height" },
      yaxis: { ...axis, automargin: "width" },
    },
  };

  // Plotly cannot read the style sheet's variables, so it is given their present values.
  function themed(value, style, isColor = false) {
    if (Array.isArray(value)) return value.map((item) => themed(item, style, isColor));
    if (value && typeof value === "object") {
      const entries = Object.entries(value).map(([key, item]) => [key, themed(item, style, key.includes("color"))]);
      return Object.fromEntries(entries);
    }
    return isColor && String(value).startsWith("var(") ? style.getPropertyValue(value.slice(4, -1)).trim() : value;
  }

  // A long name would leave no room for the chart. The tables have it whole.
  function shortened(traces, most) {
    const long = traces.flatMap((trace) => trace.y ?? [trace.name]).filter((name) => name?.length > most);
    return Object.fromEntries(long.map((name) => [name, `${name.slice(0, most).replace(/&\w*$/, "")}…`]));
  }

  const touch = matchMedia("(pointer: coarse), (max-width: 700px)");
  const dark = matchMedia("(prefers-color-scheme: dark)");
  const drawnAs = new Map();

  function draw(chart) {
    const width = Math.floor(parseFloat(getComputedStyle(chart).width));
    const style = getComputedStyle(root);
    const off = [...chart.parentElement.querySelectorAll("[aria-pressed=false]")].map((button) => button.value);
    const state = [width, style.backgroundColor, touch.matches, off].join();
    if (!chart.offsetParent || drawnAs.get(chart) === state) return;
    drawnAs.set(chart, state);
    const { traces, layout } = JSON.parse(chart.nextElementSibling.textContent);
    off.forEach((position) => { traces[position].visible = false; });
    if (layout.yaxis?.type === "category") layout.yaxis.labelalias = shortened(traces, Math.floor(width / 14));
    const stamp = {
      text: document.body.dataset.stamp, xref: "paper", yref: "paper", x: 0, y: 1, yanchor: "bottom",
      showarrow: false, font: { size: 9, color: "var(--purple)" },
    };
    const annotations = [...(layout.annotations ?? []), ...(stamp.text ? [stamp] : [])];
    // On a phone a swipe must scroll the page, so there is no zooming by drag.
    const fitted = { width, height: parseFloat(chart.style.height), dragmode: touch.matches ? false : "zoom" };
    const font = { size: width < 420 ? 10 : 12 };
    Plotly.react(
      chart,
      themed(traces, style),
      themed({ ...layout, ...fitted, font, annotations, template, showlegend: false }, style),
      {
        displaylogo: false, displayModeBar: touch.matches ? false : "hover",
        modeBarButtons: [["toImage", "zoom2d", "resetScale2d"]],
      },
    );
  }

  // A chart is drawn when it is near the window, so that a long page opens at once.
  const near = new Set();
  const watcher = new IntersectionObserver((entries) => {
    entries.forEach(({ target, isIntersecting }) => (isIntersecting ? near.add(target) : near.delete(target)));
    near.forEach(draw);
  }, { rootMargin: "300px" });
  each(".chart", (chart) => watcher.observe(chart));
  addEventListener("resize", () => near.forEach(draw));
  dark.addEventListener("change", () => near.forEach(draw));

  function setPrinting(printing) {
    root.classList.toggle("printing", printing);
    if (printing) each(".chart", draw);
    else near.forEach(draw);
  }
  addEventListener("beforeprint", () => setPrinting(true));
  addEventListener("afterprint", () => setPrinting(false));
  matchMedia("print").addEventListener("change", ({ matches }) => setPrinting(matches));

  onClick(".legend button", (button) => {
    button.setAttribute("aria-pressed", button.getAttribute("aria-pressed") === "false");
    draw(button.parentElement.nextElementSibling);
  });

  // Tabs

  onClick("[role=tab]", (chosen) => [...chosen.parentElement.children].forEach((tab, position) => {
    tab.setAttribute("aria-selected", tab === chosen);
    tab.closest(".tabs").children[position + 1].classList.toggle("closed", tab !== chosen);
  }));
  each("[role=tab]", (tab) => tab.addEventListener("keydown", ({ key }) => {
    const next = { ArrowLeft: tab.previousElementSibling, ArrowRight: tab.nextElementSibling }[key];
    next?.focus();
    next?.click();
  }));

  // Tables

  onClick(".unfold", (button) => {
    const unfolded = button.closest("figure").classList.toggle("unfolded");
    button.textContent = unfolded ? "Show fewer" : "Show all";
    button.setAttribute("aria-expanded", unfolded);
  });

  const overflow = new ResizeObserver((entries) => entries.forEach(({ target }) => {
    const box = target.closest(".scroll");
    const fits = box.scrollWidth <= box.clientWidth + 1;
    box.previousElementSibling.hidden = fits;
    box.tabIndex = fits ? -1 : 0;
  }));
  each(".scroll, table", (element) => overflow.observe(element));

  // A heading sorts down, then up, then as at first. What is undefined stays last.
  onClick("th button", (button) => {
    const heading = button.parentElement;
    const body = heading.closest("table").tBodies[0];
    const order = { descending: "ascending", ascending: "none" }[heading.getAttribute("aria-sort")] ?? "descending";
    const sign = order === "ascending" ? 1 : -1;
    const keyed = [...body.rows].map((row, position) => {
      const cell = row.cells[heading.cellIndex];
      row.dataset.first ??= position;
      return { row, text: cell.textContent, value: parseFloat(cell.dataset.value) };
    });
    keyed.sort((a, b) => {
      if (order === "none") return a.row.dataset.first - b.row.dataset.first;
      if (!heading.classList.contains("figure")) return sign * a.text.localeCompare(b.text, "en", { numeric: true });
      return isNaN(a.value) - isNaN(b.value) || sign * (a.value - b.value);
    });
    keyed.forEach(({ row }) => body.append(row));
    for (const other of heading.parentElement.children) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", order);
  });

  // Tables by date

  const commas = (value, decimals = 0) => (value || 0).toLocaleString("en-US", {
    minimumFractionDigits: decimals, maximumFractionDigits: decimals,
  });

  // Gives the function from a day's position to its rows, each [name, ...figures], the largest first.
  async function unpack({ rows, columns, names }) {
    const bytes = Uint8Array.from(atob(rows), (character) => character.charCodeAt(0));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
    const cells = new Float64Array(await new Response(stream).arrayBuffer());
    const length = cells.length / (columns.length + 2);
    return (wanted) => {
      const found = [];
      for (let row = 0, day = 0; row < length; row++) {
        day += cells[row];
        if (day !== wanted) continue;
        found.push([names[cells[length + row]], ...columns.map((_, at) => cells[(at + 2) * length + row])]);
      }
      return found.sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
    };
  }

  function fill(figure, columns, rows, total, date) {
    const body = figure.querySelector("tbody");
    body.replaceChildren();
    for (const [name, ...figures] of rows) {
      const row = body.insertRow();
      Object.assign(row.insertCell(), { className: "str", textContent: name });
      columns.forEach(({ decimals, percent }, at) => {
        const value = figures[at] / 10 ** decimals;
        const textContent = isNaN(value) ? {{ undefined_text | tojson }} : commas(value, decimals) + (percent ? "%" : "");
        Object.assign(row.insertCell(), { className: "figure", textContent }).dataset.value = value;
      });
    }
    const cut = rows.length < total ? ` Only the ${commas(rows.length)} largest are shown; the registry has them all.` : "";
    figure.querySelector("figcaption p").textContent = `${commas(total)} row${total === 1 ? "" : "s"} on ${date}.${cut}`;
    figure.querySelectorAll("th").forEach((heading) => heading.removeAttribute("aria-sort"));
    figure.querySelectorAll(":scope > p > b, :scope > p > span > b").forEach((b) => { b.textContent = commas(rows.length); });
    figure.classList.toggle("long", rows.length > {{ rows.whole }});
    figure.classList.toggle("longer", rows.length > {{ rows.printed }});
  }

  each(".by-date", (block) => {
    const { days, tables } = JSON.parse(block.lastElementChild.textContent);
    const input = block.querySelector("input");
    const buttons = [...block.querySelectorAll(".picker button")];
    const picked = () => Math.max(days.findLastIndex((day) => day <= input.value), 0);
    const lastWithRows = (table, day) => table.totals.findLastIndex((total, at) => total && at <= day);
    const paced = tables.find((table) => table.latest) ?? tables[0];
    const neighbour = (button) => {
      const day = picked();
      return button.value > 0 ? paced.totals.findIndex((total, at) => total && at > day) : lastWithRows(paced, day - 1);
    };
    const enable = () => buttons.forEach((button) => { button.disabled = neighbour(button) < 0; });
    let readers;

    async function show() {
      if (!input.value) return;
      enable();
      readers ??= Promise.all(tables.map(unpack));
      (await readers).forEach((read, position) => {
        const table = tables[position];
        const day = table.latest && lastWithRows(table, picked()) >= 0 ? lastWithRows(table, picked()) : picked();
        fill(block.querySelectorAll("figure")[position], table.columns, read(day), table.totals[day], days[day]);
      });
    }
    enable();
    input.addEventListener("change", show);
    buttons.forEach((button) => button.addEventListener("click", () => {
      input.value = days[neighbour(button)];
      show();
    }));
  });
})();
