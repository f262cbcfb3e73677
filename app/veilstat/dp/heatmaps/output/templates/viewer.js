const element = (id) => document.getElementById(id);
const data = JSON.parse(element("map-data").textContent);
const [map, slider, play] = ["map", "frame", "play"].map(element);

async function unpack(text, ArrayType) {
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new ArrayType(await new Response(stream).arrayBuffer());
}

const palette = await unpack(data.palette, Uint8Array);
const cellOfPixel = await unpack(data.cellOfPixel, Uint32Array);
const shades = await unpack(data.shades, Uint8Array);
const values = await unpack(data.values, Float32Array);
const cells = shades.length / data.labels.length;
const image = new ImageData(map.width, map.height);
image.data.fill(255);
let pointer = null;
let timer = null;

function draw() {
  const first = slider.valueAsNumber * cells;
  cellOfPixel.forEach((cell, pixel) => {
    let shade = shades[first + cell];
    const diagonal = Math.floor(pixel / map.width) + (pixel % map.width);
    if (shade === data.withheld && diagonal % 7 === 0) shade = data.hatch;
    for (let channel = 0; channel < 3; channel++) {
      image.data[4 * pixel + channel] = palette[3 * shade + channel];
    }
  });
  map.getContext("2d").putImageData(image, 0, 0);
  element("label").value = slider.ariaValueText = data.labels[slider.valueAsNumber];
  read();
}

function read() {
  if (!pointer) return;
  const { west, south, east, north } = data.box;
  const [across, down] = pointer;
  const pixel = Math.floor(down * map.height) * map.width + Math.floor(across * map.width);
  const place = slider.valueAsNumber * cells + cellOfPixel[pixel];
  const value = values[place].toLocaleString("en", { maximumSignificantDigits: 3 });
  const latitude = north - down * (north - south);
  const longitude = ((west + across * (east - west) + 540) % 360) - 180;
  const reading = shades[place] === data.withheld ? "withheld" : value;
  element("reading").textContent = `${latitude.toFixed(4)}, ${longitude.toFixed(4)}: ${reading}`;
}

function advance() {
  slider.valueAsNumber = (slider.valueAsNumber + 1) % data.labels.length;
  draw();
}

slider.addEventListener("input", draw);
map.addEventListener("pointermove", ({ offsetX, offsetY }) => {
  const within = (share) => Math.min(Math.max(share, 0), 0.9999);
  pointer = [within(offsetX / map.clientWidth), within(offsetY / map.clientHeight)];
  read();
});
play.addEventListener("click", () => {
  timer = timer ? clearInterval(timer) : setInterval(advance, 600);
  play.textContent = timer ? "Pause" : "Play";
});
draw();
