// Names come from other ships' AIS, so text only ever goes into textContent or onto a canvas.
"use strict";

const POLL_MS = 200;
const STALE_SECONDS = 5; // A line comes at least every 3.1 s.
const MILE = 1852; // metres
const KNOT = MILE / 3600; // m/s
const SCALES = [0.125, 0.25, 0.5, 0.75, 1.5, 3, 6, 12, 24, 48].map((miles) => miles * MILE);
const USUAL_REACH = 3 * MILE;
const RINGS = 4;
const LABEL_WIDTH = 34, LABEL_HEIGHT = 14; // pixels that a label keeps free

const element = (id) => document.getElementById(id);
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const radians = (degrees) => (degrees * Math.PI) / 180;
const pictures = { radar: { key: "", image: null }, camera: { key: "", image: null } };
let state = null;
let chosenScale = null; // Until the user chooses, the scale follows the radar's range.

function child(parent, tag, text, className = "") {
  const node = parent.appendChild(document.createElement(tag));
  node.textContent = text;
  node.className = className;
  return node;
}

const known = (value, format) => (value === null ? "–" : format(value));
const distance = (m) => (m < MILE / 2 ? `${m.toFixed(0)} m` : `${(m / MILE).toFixed(2)} NM`);
const knots = (speed) => `${(speed / KNOT).toFixed(1)} kn`;
const angle = (degrees) => `${String(Math.round(degrees) % 360).padStart(3, "0")}°`;
const minutes = (s) => `${Math.floor(s / 60)}:${String(Math.floor(s % 60)).padStart(2, "0")}`;
const isDoubtful = (track) => track.status !== "tracking" || !track.sources.length;

function trackColour(track) {
  if (track.alarm) return colour("danger");
  if (isDoubtful(track)) return colour("faint");
  return colour(track.sources.includes("ais") ? "ais" : "track");
}

function showLists() {
  const [sensors, alarms, rows] = ["sensors", "alarms", "tracks"].map(element);
  for (const list of [sensors, alarms, rows]) list.replaceChildren();
  element("own").textContent = "";
  if (!state) return;
  const clock = new Date(1000 * state.time).toISOString().slice(11, 19);
  const own = [state.live ? "Live" : "Replay", `${clock} UTC`];
  if (state.sensors.navigation === "ok") own.push(angle(state.own.heading), knots(state.own.speed));
  element("own").textContent = own.join(" · ");
  element("name").textContent = state.name;
  for (const [name, condition] of Object.entries(state.sensors)) {
    child(sensors, "li", `${name}: ${condition}`, condition === "ok" ? "" : "failed");
  }
  for (const alarm of state.alarms) child(alarms, "li", alarm.message);
  for (const track of state.tracks) {
    const row = child(rows, "tr", "", track.alarm ? "alarm" : isDoubtful(track) ? "doubtful" : "");
    const isClosing = track.tcpa > 0;
    const cells = [
      track.id,
      track.name ?? track.mmsi ?? "",
      track.sources.map((source) => source[0].toUpperCase()).join(" ") || "–",
      distance(track.range),
      known(track.relative_bearing, angle),
      known(track.speed, knots),
      track.speed ? angle(track.course) : "–",
      isClosing ? distance(track.cpa) : "–",
      isClosing && track.tcpa < 3600 ? minutes(track.tcpa) : "–",
    ];
    for (const cell of cells) child(row, "td", cell);
  }
}

function scale() {
  const reach = state?.radar?.reach ?? USUAL_REACH;
  return chosenScale ?? SCALES.findLast((metres) => metres <= 1.1 * reach) ?? SCALES[0];
}

function stroke(context, style, points, dashes = []) {
  context.strokeStyle = style;
  context.setLineDash(dashes);
  context.beginPath();
  for (const [x, y] of points) context.lineTo(x, y);
  context.stroke();
  context.setLineDash([]);
}

function circle(context, style, [x, y], radius) {
  context.strokeStyle = style;
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  context.stroke();
}

function drawEchoes(context, pixelsAMetre) {
  const { reach, offset: [north, east] } = state.radar;
  context.save();
  context.rotate(-radians(state.own.heading));
  context.scale(pixelsAMetre, pixelsAMetre);
  context.imageSmoothingQuality = "high";
  context.drawImage(pictures.radar.image, east - reach, -north - reach, 2 * reach, 2 * reach);
  context.globalCompositeOperation = "source-in";
  context.fillStyle = colour("echo");
  context.fillRect(east - reach, -north - reach, 2 * reach, 2 * reach);
  context.restore();
}

function drawRadar() {
  const canvas = element("radar");
  const { clientWidth: width, clientHeight: height } = canvas;
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.translate(width / 2, height / 2);
  context.font = "13px system-ui, sans-serif";
  const radius = Math.max(Math.min(width, height) / 2 - 8, 1);
  const pixelsAMetre = radius / scale();
  const vectorMinutes = scale() <= 1.5 * MILE ? 1 : 6;
  element("scale").textContent = `${scale() / MILE} NM`;
  element("legend").textContent =
    `Bow up. Vectors show ${vectorMinutes} min over ground. Dashes lead to the CPA. ` +
    "C camera, R radar, A AIS.";
  if (state?.radar && pictures.radar.image) drawEchoes(context, pixelsAMetre);
  for (let ring = 1; ring <= RINGS; ring++) {
    circle(context, colour("line"), [0, 0], (radius * ring) / RINGS);
  }
  stroke(context, colour("line"), [[0, 0], [0, -radius]]);
  if (!state) return;

  const towards = (metres, bearing) => [
    metres * pixelsAMetre * Math.sin(radians(bearing)),
    -metres * pixelsAMetre * Math.cos(radians(bearing)),
  ];
  const way = ({ speed, course }, seconds) =>
    speed ? towards(speed * seconds, course - state.own.heading) : [0, 0];
  const sum = (a, b, sign = 1) => [a[0] + sign * b[0], a[1] + sign * b[1]];
  context.lineWidth = 2;
  stroke(context, colour("text"), [[0, -8], [5, 6], [-5, 6], [0, -8]]);
  stroke(context, colour("text"), [[0, 0], way(state.own, 60 * vectorMinutes)]);
  const labelled = [];
  for (const track of state.tracks.filter((track) => track.relative_bearing !== null)) {
    const place = towards(track.range, track.relative_bearing);
    const style = trackColour(track);
    circle(context, style, place, track.alarm ? 9 : 6);
    stroke(context, style, [place, sum(place, way(track, 60 * vectorMinutes))]);
    if (track.alarm && track.speed !== null) {
      const closest = sum(sum(place, way(track, track.tcpa)), way(state.own, track.tcpa), -1);
      stroke(context, style, [place, closest], [5, 5]);
      circle(context, style, closest, 2);
    }
    const isFree = ([x, y]) =>
      Math.abs(x - place[0]) > LABEL_WIDTH || Math.abs(y - place[1]) > LABEL_HEIGHT;
    if (labelled.every(isFree)) {
      labelled.push(place);
      context.fillStyle = style;
      context.fillText(track.id, place[0] + 11, place[1] - 6);
    }
  }
}

function drawCamera() {
  const canvas = element("camera");
  const image = state?.camera && pictures.camera.image;
  const condition = state?.sensors.camera;
  element("camera-panel").hidden = !condition;
  canvas.hidden = !image;
  element("caption").textContent =
    condition !== "ok" ? `The camera is ${condition}.`
    : state.has_model ? "" : "No model is running, so the camera finds no targets.";
  if (!image) return;
  [canvas.width, canvas.height] = [image.width, image.height];
  const context = canvas.getContext("2d");
  context.drawImage(image, 0, 0);
  context.globalCompositeOperation = "multiply";
  context.fillStyle = colour("picture-tint");
  context.fillRect(0, 0, image.width, image.height);
  context.globalCompositeOperation = "source-over";
  const unit = image.width / Math.max(canvas.clientWidth, 1); // for each pixel of the screen
  context.font = `600 ${13 * unit}px system-ui, sans-serif`;
  context.lineWidth = 2 * unit;
  const tracks = new Map(state.tracks.map((track, rank) => [track.id, { ...track, rank }]));
  const rank = (mark) => tracks.get(mark.id)?.rank ?? tracks.size;
  const labels = [];
  for (const mark of state.camera.marks.toSorted((a, b) => rank(a) - rank(b))) {
    const track = tracks.get(mark.id);
    const [left, top, right, bottom] = mark.box.map((v, i) => v * (i % 2 ? image.height : image.width));
    const style = track ? trackColour(track) : colour("faint");
    if (left < right) {
      stroke(context, style, [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]);
    } else {
      const [side, below] = [5 * unit, bottom + 10 * unit];
      stroke(context, style, [[left - side, below], [left, bottom + 2 * unit], [left + side, below]]);
    }
    // Text goes under its object, in the first row that is free.
    const text = track ? `${track.id} · ${distance(track.range)}` : "?";
    const [width, height] = [context.measureText(text).width + 6 * unit, 17 * unit];
    const x = Math.min(Math.max((left + right - width) / 2, 0), image.width - width);
    const overlaps = (y) => labels.some((l) => x < l.right && l.x < x + width && Math.abs(l.y - y) < height);
    const y = [0, 1, 2].map((row) => bottom + 12 * unit + 1.1 * row * height).find((y) => !overlaps(y));
    if (y === undefined) continue;
    labels.push({ x, y, right: x + width });
    context.fillStyle = colour("panel");
    context.fillRect(x, y, width, height);
    context.fillStyle = style;
    context.fillText(text, x + 3 * unit, y + 13 * unit);
  }
}

function draw() {
  showLists();
  drawCamera();
  drawRadar();
}

// The echoes come white on black. Their brightness becomes their opacity.
function asMask(image) {
  const canvas = new OffscreenCanvas(image.width, image.height);
  const context = canvas.getContext("2d");
  context.drawImage(image, 0, 0);
  const pixels = context.getImageData(0, 0, image.width, image.height);
  for (let i = 0; i < pixels.data.length; i += 4) pixels.data[i + 3] = pixels.data[i];
  context.putImageData(pixels, 0, 0);
  return canvas;
}

async function loadPicture(name, part) {
  if (!part?.image) return;
  const image = new Image();
  image.src = part.image;
  await image.decode();
  pictures[name] = { key: part.key, image: name === "radar" ? asMask(image) : image };
}

// Old targets would pass for the sea as it is now, so without news nothing is shown.
async function poll() {
  let warning = "";
  try {
    const query = new URLSearchParams({ turn: pictures.radar.key, view: pictures.camera.key });
    const signal = AbortSignal.timeout(500 * STALE_SECONDS);
    const news = await (await fetch(`state.json?${query}`, { signal })).json();
    await Promise.all(["radar", "camera"].map((name) => loadPicture(name, news?.[name])));
    if (!news) warning = "Waiting for the sensors.";
    else if (news.age > STALE_SECONDS) warning = `NO DATA for ${news.age.toFixed(0)} s.`;
    state = warning ? null : news;
  } catch {
    warning = "NO DATA. The program has stopped, or cannot be reached.";
    state = null;
  }
  element("stale").textContent = warning;
  element("stale").hidden = !warning;
  setTimeout(poll, POLL_MS);
  draw();
}

function setNight(isNight) {
  document.documentElement.classList.toggle("night", isNight);
  element("night").setAttribute("aria-pressed", isNight);
  localStorage.setItem("night", isNight);
  draw();
}

function zoom(steps) {
  chosenScale = SCALES[SCALES.indexOf(scale()) + steps] ?? scale();
  draw();
}

element("night").onclick = () => setNight(localStorage.getItem("night") !== "true");
element("nearer").onclick = () => zoom(-1);
element("farther").onclick = () => zoom(1);
setNight(localStorage.getItem("night") === "true");
poll();
