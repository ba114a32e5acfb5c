// The parts of the page that are text: findings, source, counters and the selected step.

const PYTHON_TOKEN =
  /(?<comment>#.*)|(?<string>"[^"]*"|'[^']*')|(?<number>\b\d[\d_.]*\b)|(?<keyword>\b(?:and|as|assert|def|del|elif|else|for|from|if|import|in|is|lambda|not|or|return|while|with|None|True|False)\b)/g;

function highlighted(text) {
  const parts = [];
  let done = 0;
  for (const match of text.matchAll(PYTHON_TOKEN)) {
    const style = Object.keys(match.groups).find((name) => match.groups[name]);
    parts.push(text.slice(done, match.index), html("span", { class: style }, match[0]));
    done = match.index + match[0].length;
  }
  return [...parts, text.slice(done)];
}

function sourceText(launch, file, line) {
  const source = launch.sources[file];
  return source.lines[line - source.first] ?? "";
}

const fileAndLine = (launch, file, line) => `${launch.sources[file].name}:${line}`;

function findingCard(launch, finding, goTo) {
  const place = ({ who, what, stack: [at], step }, i) =>
    html(
      "button",
      { class: "place", type: "button", "data-step": step, disabled: step < 0, onclick: () => goTo(step) },
      html("span", { class: "badge" }, i + 1),
      html("span", {}, who && html("b", {}, `${who} `), prose(what)),
      html(
        "code",
        { class: "quiet" },
        at && `${fileAndLine(launch, at.file, at.line)}\u2003${sourceText(launch, at.file, at.line).trim()}`,
      ),
    );
  const notes = [...finding.notes];
  if (finding.count > 1) notes.push(`this happened ${figures(finding.count)} times`);
  if (finding.step < 0) notes.push(`no step here shows it; its schedule is \`${finding.schedule}\``);
  const remark = (label, text) => text && html("p", {}, html("b", {}, label), prose(text));
  return html(
    "article",
    { class: `card finding ${finding.severity}` },
    html(
      "h2",
      {},
      html("span", { class: "kind" }, finding.kind, finding.severity === "warning" && " (warning)"),
      prose(finding.message),
    ),
    html("div", { class: "places" }, finding.places.map(place)),
    notes.map((note) => remark("Note", note)),
    remark("Help", finding.help),
  );
}

function lineageCard({ title, way, left_out: leftOut, source, remarks }, goTo) {
  const link = ({ step, at, code, what, marked }) =>
    html(
      "button",
      { class: `link${marked ? " marked" : ""}`, type: "button", onclick: () => goTo(step) },
      html("code", { class: "quiet" }, `${at}\u2003${code}`),
      html("span", {}, prose(what)),
    );
  return html(
    "section",
    { class: "card lineage" },
    html("div", { class: "bar" }, html("h2", {}, "Why ", prose(title)), html("p", { class: "quiet" }, "from the last op back")),
    html("div", { class: "links" }, way.map(link)),
    html("p", { class: "foot" }, html("span", {}, prose(source)), leftOut > 0 && `${counted(leftOut, "op")} in the middle are left out.`),
    remarks.length > 0 && html("p", { class: "foot" }, "It depends on an op that departs from arithmetic on paper:"),
    remarks.map(link),
  );
}

function sizeText(bytes) {
  const power = clamp(Math.floor(Math.log2(bytes) / 10), 0, 4);
  return `${+(bytes / 1024 ** power).toPrecision(4)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

function showCounters({ counters, chip }) {
  const traffic = Object.keys(counters.bytes_read).flatMap((name) => [
    [`${spaceName(name)} read`, counters.bytes_read[name], sizeText],
    [`${spaceName(name)} written`, counters.bytes_written[name], sizeText],
  ]);
  const rows = [
    [chip.startsWith("tpu") ? "Grid steps" : "Blocks", counters.grid_steps, figures],
    ["Copies", counters.copies, figures],
    ["Matmul FLOPs", counters.matmul_flops, figures],
    ...traffic,
    ["To other devices", counters.remote_bytes, sizeText],
    ["Peak VMEM", counters.peak_vmem_bytes, sizeText],
    ["Peak SMEM", counters.peak_smem_bytes, sizeText],
  ];
  const entry = ([name, value, text]) =>
    value > 0 && html("div", {}, html("dt", {}, name), html("dd", {}, text(value)));
  show("counters", rows.map(entry));
}

const byInterest = (a, b) => {
  const rank = (heading) => ["vector elements", "matrix FLOPs"].indexOf(heading);
  return rank(b) - rank(a) || a.localeCompare(b);
};

class SourcePanel {
  constructor(launch, visit) {
    this.launch = launch;
    this.visit = visit;
    const cells = Object.values(launch.work).flatMap(Object.values);
    const headings = [...new Set(cells.flatMap(Object.keys))].filter(Boolean).sort(byInterest);
    const chooser = show("work", headings.map((heading) => html("option", {}, heading)));
    chooser.hidden = !headings.length;
    chooser.onchange = () => this.count();
  }

  // Beside each line, the count that is chosen; its tooltip has them all.
  count() {
    const { first } = this.launch.sources[this.file];
    this.rows.forEach((row, offset) => {
      const cells = this.launch.work[this.file]?.[first + offset] ?? {};
      const title = Object.entries(cells).map(([heading, text]) => `${text} ${heading}`.trim());
      fill(show(row.lastChild, cells[""] ?? cells[byId("work").value]), { title: title.join("\n") }, []);
      row.classList.toggle("idle", cells[""] === "never ran");
    });
  }

  open(file) {
    const { launch } = this;
    const { name, first, lines } = launch.sources[file];
    const ran = new Set(
      [...new Set(launch.steps.map((step) => step.line))]
        .flatMap((line) => launch.stacks[line])
        .filter((at) => at[0] === file)
        .map((at) => at[1]),
    );
    const pins = (line) => {
      const isHere = ({ stack: [at] }) => at?.file === file && at.line === line;
      const finding = launch.findings.find(({ places }) => places.some(isHere));
      const pin = (place, i) => isHere(place) && html("span", { class: `badge ${finding.severity}` }, i + 1);
      return finding?.places.map(pin);
    };
    this.rows = lines.map((text, offset) => {
      const line = first + offset;
      const label = { type: "button", "aria-label": `Go to the next step on line ${line}` };
      return html(
        "div",
        { class: "line", onclick: () => this.visit(file, line) },
        ran.has(line) ? html("button", label, line) : html("span", {}, line),
        html("span", { class: "pins" }, pins(line)),
        html("span", { class: "code", style: `--hang: ${text.search(/\S|$/) + 4}ch` }, highlighted(text)),
        html("span", { class: "work" }),
      );
    });
    this.file = file;
    this.count();
    fill(show("source-name", name), { title: file }, []);
    show("source", lines.length ? this.rows : html("p", { class: "foot" }, "The file cannot be read."));
  }

  mark(stack) {
    const [[file, line], ...callers] = stack;
    if (file !== this.file) this.open(file);
    const { first } = this.launch.sources[file];
    this.rows.forEach((row, offset) => {
      row.classList.toggle("current", first + offset === line);
      row.classList.toggle("caller", callers.some((at) => at[0] === file && at[1] === first + offset));
    });
    const [box, row] = [byId("source"), this.rows[line - first]];
    const top = row ? row.offsetTop - box.scrollTop : 0;
    if (top < 20 || top > box.clientHeight - 60) box.scrollTop += top - box.clientHeight / 3;
    show("callers", callers.map((at) => html("span", {}, `called from ${fileAndLine(this.launch, ...at)}`)));
  }
}

function showStep(launch, step, goTo) {
  const { device, name } = launch.threads[step.thread];
  const grid = step.grid.length && launch.chip.startsWith("tpu") ? `, grid step (${step.grid.join(", ")})` : "";
  const link = (text, number) => html("button", { type: "button", onclick: () => goTo(number) }, `${text} ${number}`);
  const item = (style, ...content) => html("li", { class: style }, html("i"), content);
  const landing = launch.flights[step.flight];
  const started = launch.flights.filter((flight) => flight.start === step.number);
  const sentence = (event) => {
    const flight = event.kind === "start" && started.shift();
    return item(
      event.kind,
      prose(event.text),
      flight && ("end" in flight ? link("lands at step", flight.end) : ", which has not landed when the run ends"),
      event.sources?.toReversed().map((number) => link("from step", number)),
    );
  };
  const pictured = step.events.filter((event) => event.picture);
  const idle = step.line === 0 ? "is outside the kernel's body" : "touches no memory";
  show("step-title", `Step ${step.number}`);
  show("step-who", `device ${device}, ${name}${grid}`);
  show("step-command", `goto ${step.number}`);
  show(
    "events",
    landing && item("copy", `the ${landing.carrier} lands`, link("started at step", landing.start)),
    step.events.filter((event) => !event.picture && event.kind !== "reduce").map(sentence),
    step.more && item("compute", `and ${figures(step.more)} more events, which are left out`),
    !step.events.length && item("compute", idle),
  );
  show(
    "pictures",
    step.events.filter((event) => event.kind === "reduce").map(reductionFigure),
    pictured.map((event) => new MemoryPicture(launch, event).node),
  ).classList.toggle("many", pictured.length > 4);
}
