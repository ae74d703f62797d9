// The browser's end of a live view. widget.py says why it takes over a picture.

const inflate = (bytes) =>
  new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).arrayBuffer();
const decode = (bytes) => new TextDecoder().decode(bytes);

// All views on a page share one BokehJS.
function library(version) {
  const libraries = (window.pgaslabBokeh ??= {});
  const entry = (libraries[version] ??= { asked: -Infinity });
  entry.ready ??= new Promise((resolve) => (entry.resolve = resolve));
  entry.install ??= async (bytes) => {
    if (entry.installed) return;
    entry.installed = true;
    const own = {};
    new Function(decode(await inflate(bytes))).call(own);
    // Without this mark, the fuller BokehJS of a user's output_notebook() can take the global.
    delete own.Bokeh.__bokeh__;
    window.Bokeh ??= own.Bokeh;
    entry.resolve(own.Bokeh);
  };
  return entry;
}

async function unpack(bytes) {
  const buffer = await inflate(bytes);
  const length = new DataView(buffer).getUint32(0, true);
  const moment = JSON.parse(decode(new Uint8Array(buffer, 8, length)));
  for (const frame of moment.frames)
    for (const columns of Object.values(frame.layers))
      for (const [name, column] of Object.entries(columns))
        if (!Array.isArray(column))
          columns[name] = new Float64Array(buffer, 8 + length + 8 * column.at, column.length);
  return moment;
}

// A control that has had no answer for these milliseconds says that it is waiting.
const PATIENCE = 400;
// The page leaves the cores to the PEs, as feeder.py does, unless a button was just pressed.
const [REST, LONGEST_REST, EAGER] = [2, 1000, 1000];

function initialize({ model }) {
  const bokeh = library(model.get("version"));
  const slots = document.getElementsByClassName(model.get("slot"));
  const panes = new Set();
  let figures, bytes, moment, unpacked, sweeper, waiter, looked, painted, held, keeping, wake;
  let [busy, again, closed, overdue, unsaved] = [false, false, false, false, false];
  let [kernel, ticket, reached, pressed] = ["", 0, 0, -Infinity];

  const answered = () => (moment?.ticket ?? 0) >= ticket;
  const link = {
    get: (name) => model.get(name),
    // A new picture moves the live view on the page, which would cut a click or a drag short.
    hold() {
      held ??= new Map();
      for (const end of ["pointerup", "pointercancel"])
        window.addEventListener(end, () => setTimeout(release), { once: true, capture: true });
    },
    // The frame that answers bears the ticket.
    ask(message) {
      if (model.get("fixed") || kernel === "gone") return;
      if (answered()) expect();
      if (message.kind === "press") pressed = performance.now();
      wake?.();
      ticket = Math.max(ticket, moment?.ticket ?? 0) + 1;
      model.send({ ...message, ticket });
    },
  };

  function expect() {
    overdue = false;
    clearTimeout(waiter);
    waiter = setTimeout(() => {
      overdue = !answered();
      tell();
    }, PATIENCE);
  }

  function keep(message) {
    if (held) return held.set(message.output.metadata.pgaslab_output.key, message);
    const kept = keepOutput(model, message);
    if (!message.restore) return;
    unsaved = !kept && (unsaved || message.late);
    if (kept && !keeping) model.send({ kind: "kept" });
    keeping ||= kept;
  }

  function release() {
    const messages = [...(held?.values() ?? [])];
    held = null;
    messages.forEach(keep);
  }

  // The kernel draws what is on screen first, and keeps a picture of that.
  function look() {
    const charts = [...new Set([...panes].flatMap(({ shown }) => shown))];
    if (model.get("front").length && `${charts}` !== looked) link.ask({ kind: "look", charts });
    looked = `${charts}`;
    draw();
  }

  function tell() {
    if (!moment) return;
    const [{ banner, origin }] = moment.frames;
    const pictured = slots[0]?.querySelector("img")?.alt ?? "";
    const older = ![origin, ...moment.frames.map((f) => f.summary)].every((t) => pictured.includes(t));
    const warnings = [...banner];
    if (kernel === "gone") warnings.push("The kernel has gone. Run this cell again for a live view.");
    if (older && (unsaved || kernel === "gone"))
      warnings.push("A save keeps an older picture of this view, not what is on the screen.");
    const trouble = { gone: GONE, disconnected: "no connection to the kernel" }[kernel];
    for (const pane of panes) pane.tell(trouble ?? (overdue ? WAITING : moment.status), warnings);
  }

  function unmount(pane) {
    panes.delete(pane);
    pane.remove();
  }

  // A new picture replaces its element. Moving the figures across at once avoids a flicker.
  function adopt() {
    const vacant = [];
    for (const slot of slots) {
      if ([...panes].some(({ node }) => node.parentElement === slot)) continue;
      const spare = [...panes].find(({ node }) => !node.isConnected);
      if (spare) spare.moveTo(slot), tell();
      else vacant.push(slot);
    }
    return vacant;
  }

  async function mountIn(slot) {
    const pane = new Pane(figures, link, look);
    const Bokeh = await bokeh.ready;
    panes.add(pane);
    pane.moveTo(slot);
    try {
      for (const [k, panel] of pane.panels.entries()) await panel.embed(Bokeh, figures[k].item);
    } catch (error) {
      unmount(pane);
      closed = true; // The picture stays, and goes on refreshing.
      throw error;
    }
    look();
  }

  // One pass at a time, on the newest frames: a slow page skips frames and never queues them.
  async function draw() {
    again = true;
    if (busy || !figures || !bytes) return;
    busy = true;
    try {
      while (again && !closed) {
        again = false;
        if (slots.length && unpacked !== bytes) moment = await unpack((unpacked = bytes));
        for (const slot of moment ? adopt() : []) await mountIn(slot);
        const [began, news] = [performance.now(), moment && moment.ticket !== reached];
        if (news) expect(), (reached = moment.ticket);
        // A frame from before a pick would only hold up the answer.
        for (const pane of panes)
          if (news || answered() || overdue || !pane.panels[0].frame) pane.show(moment, answered());
        tell();
        // Bokeh paints in the first of these.
        for (const _ of [1, 2]) await new Promise(requestAnimationFrame);
        const rest = Math.min(REST * (performance.now() - began), LONGEST_REST);
        if (answered() && began - pressed > EAGER)
          await new Promise((resolve) => setTimeout((wake = resolve), rest));
      }
    } finally {
      busy = false;
      if (closed) [...panes].forEach(unmount);
    }
  }

  // An output that was cleared, or scrolled far away, gives its figures up after a while.
  function sweep() {
    sweeper = undefined;
    [...panes].filter(({ node, panels }) => !node.isConnected && panels[0].frame).forEach(unmount);
    if (panes.size) look();
  }

  const page = new MutationObserver(() => {
    if (adopt().length || (slots.length && unpacked !== bytes)) draw();
    if ([...panes].some(({ node }) => !node.isConnected)) sweeper ??= setTimeout(sweep, 2000);
  });
  page.observe(document.body, { childList: true, subtree: true });
  const themes = new MutationObserver(draw);
  themes.observe(document.body, { attributeFilter: ["data-jp-theme-light", "class"] });

  model.on("msg:custom", (message, [buffer]) => {
    const { kind } = message;
    if (kind === "bokeh") bokeh.install(buffer);
    if (kind === "figures") figures ??= JSON.parse(decode(buffer));
    if (kind === "output") keep(message);
    if (kind === "painted") release(), painted?.resolve();
    if (kind === "frames") {
      bytes = buffer;
      if (!bokeh.installed && performance.now() - bokeh.asked > 5000) {
        bokeh.asked = performance.now();
        model.send({ kind: "bokeh" });
      }
    }
    draw();
  });
  // A model is not ready to send until this function has returned.
  setTimeout(() => model.send({ kind: "hello" }));

  // No picture is painted while a run goes on, unless a save asks for one.
  async function paint() {
    if (kernel) return;
    if (!painted) {
      const asked = (painted = {});
      asked.done = new Promise((resolve) => (asked.resolve = resolve)).then(() => (painted = null));
      setTimeout(() => {
        if (painted === asked) (unsaved = true), tell(), asked.resolve();
      }, SAVE_PATIENCE[model.get("prompt")]);
      model.send({ kind: "save" });
    }
    await painted.done;
  }

  function kernelIs(state) {
    if (kernel === "gone" || kernel === state) return;
    kernel = state;
    if (state) painted?.resolve();
    else model.send({ kind: "hello" }); // Frames may have been lost meanwhile.
    tell();
  }

  const watches = [watchKernel(model, kernelIs), beforeSaves(model, paint)];
  const close = () => {
    closed = true;
    wake?.();
    painted?.resolve();
    release();
    for (const stop of watches) stop();
    page.disconnect();
    themes.disconnect();
    if (!busy) [...panes].forEach(unmount);
  };
  model.on("comm:close", close);
  model.on("comm_live_update", () => bytes && kernelIs("gone"));
  return close;
}

export default { initialize };
