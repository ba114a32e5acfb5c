// Joins the parts: one launch is open, and one of its steps is selected.

async function readData() {
  const bytes = Uint8Array.from(atob(byId("data").textContent), (char) => char.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

class LaunchView {
  constructor(launch, caveats) {
    this.launch = launch;
    this.goTo = (number) => this.select(this.timeline.indexOf(number));
    this.places = launch.findings.flatMap((finding) => finding.places.map((place) => place.step));
    this.places = [...new Set(this.places)].filter((step) => step >= 0);
    document.title = `${launch.name} · plsim report`;
    const found = launch.findings.length ? counted(launch.findings.length, "finding") : "no findings";
    const facts = [launch.chip, counted(launch.devices.length, "device"), counted(launch.total, "step"), found];
    show("kernel", launch.name);
    show("facts", facts.join(" · "));
    show("findings", launch.findings.map((finding) => findingCard(launch, finding, this.goTo)));
    show("caveats", [...caveats, ...launch.caveats].map((text) => html("li", {}, prose(text))));
    show("lineages", launch.lineages.map((lineage) => lineageCard(lineage, this.goTo)));
    showCounters(launch);
    for (const id of ["step-title", "step-who", "step-command", "events", "pictures"]) show(id);
    this.source = new SourcePanel(launch, (file, line) => this.visit(file, line));
    this.source.mark(launch.stacks[0]);
    this.timeline = new Timeline(launch, (index) => this.select(index));
    // A race is found at its second access.
    const [first] = launch.findings;
    const start = this.places.includes(first?.step) ? first.step : this.places[0];
    const pictured = (step) => step.line !== 0 && step.events.some((event) => event.picture);
    if (start === undefined) this.select(Math.max(launch.steps.findIndex(pictured), 0));
    else this.goTo(start);
    const pinned = this.timeline.pins[0]?.places.filter((index) => index >= 0);
    if (pinned?.includes(this.timeline.selected)) this.timeline.frame(pinned);
  }

  select(index) {
    const step = this.launch.steps[index];
    if (!step) return;
    const hadFocus = byId("events").contains(document.activeElement);
    this.timeline.reveal(index);
    this.source.mark(this.launch.stacks[step.line]);
    showStep(this.launch, step, this.goTo);
    for (const place of document.querySelectorAll(".place")) {
      place.setAttribute("aria-current", +place.dataset.step === step.number);
    }
    if (hadFocus) byId("timeline").focus();
  }

  // Goes to the next step on a line, of the selected thread if that has any.
  visit(file, line) {
    const { steps, stacks } = this.launch;
    const now = this.timeline.selected;
    const isOn = (step) => !("flight" in step) && stacks[step.line].some((at) => at[0] === file && at[1] === line);
    const visits = range(steps.length, now + 1)
      .map((index) => index % steps.length)
      .filter((index) => isOn(steps[index]));
    this.select(visits.find((index) => steps[index].thread === steps[now].thread) ?? visits[0]);
  }

  nextPlace() {
    const at = this.places.indexOf(this.launch.steps[this.timeline.selected]?.number);
    this.goTo(this.places[(at + 1) % this.places.length]);
  }
}

function switchTheme() {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
}

function start({ launches, caveats }) {
  byId("theme").onclick = switchTheme;
  if (!launches.length) {
    show("kernel", "No kernel was launched");
    document.querySelector("main").remove();
    return;
  }
  const label = ({ number, name, findings }) =>
    `Launch ${number}: ${name}${findings.length ? ` (${counted(findings.length, "finding")})` : ""}`;
  const chooser = show("launches", launches.map((launch) => html("option", {}, label(launch))));
  chooser.hidden = launches.length === 1;
  chooser.selectedIndex = Math.max(launches.findIndex((launch) => launch.findings.length || launch.lineages.length), 0);
  let view;
  const open = () => (view = new LaunchView(launches[chooser.selectedIndex], caveats));
  chooser.onchange = open;
  open();

  const isPlain = (key) => !key.ctrlKey && !key.metaKey && !key.altKey;
  const box = byId("timeline");
  box.onscroll = () => view.timeline.draw();
  box.onkeydown = (key) => isPlain(key) && view.launch.steps.length ? view.timeline.press(key) : undefined;
  new ResizeObserver(() => view.timeline.draw()).observe(box);
  for (const [id, factor] of [["zoom-in", 2], ["zoom-out", 0.5], ["zoom-fit", 0]]) {
    byId(id).onclick = () => view.timeline.zoom(view.timeline.stepWidth * factor);
  }
  document.addEventListener("keydown", (key) => {
    if (!isPlain(key) || key.defaultPrevented || key.target === chooser) return;
    if (key.key.toLowerCase() === "f") view.nextPlace();
    // The other keys of the timeline scroll the page.
    else if (/^(Arrow(Left|Right)|[-+=0])$/.test(key.key)) box.onkeydown(key);
  });
}

const ready = readData().then(start);
ready.catch((error) => show("kernel", `This report cannot be shown: ${error.message}`));
