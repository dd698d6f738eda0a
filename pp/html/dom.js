// Elements and numbers for people. Names go into the page only as text nodes.

/** @param {string} id @returns {HTMLElement} */
function element(id) {
	return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} id @returns {HTMLInputElement} any control with a value or a disabled state */
function control(id) {
	return /** @type {HTMLInputElement} */ (element(id));
}

/**
 * @param {string} tag @param {string} className @param {(Node|string)[]}
 *         children @returns {HTMLElement}
 */
function make(tag, className, ...children) {
	const made = document.createElement(tag);
	made.className = className;
	made.append(...children);
	return made;
}

/** @param {string[][]} pairs @returns {HTMLElement} */
function definitions(pairs) {
	return make(
		'dl', '',
		...pairs.flatMap(([term, value]) => [make('dt', '', term), make('dd', '', value)]));
}

/** @param {string} name @returns {string} */
function themed(name) {
	return getComputedStyle(document.body).getPropertyValue(name);
}

/**
 * Clears a canvas and matches it to the screen's pixels.
 * @param {HTMLElement} target @param {number} height @returns {CanvasRenderingContext2D}
 */
function freshCanvas(target, height) {
	const canvas = /** @type {HTMLCanvasElement} */ (target);
	canvas.style.height = `${height}px`;
	canvas.width = canvas.clientWidth * devicePixelRatio;
	canvas.height = height * devicePixelRatio;

	const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
	pen.scale(devicePixelRatio, devicePixelRatio);
	pen.font = '12px system-ui, sans-serif';
	pen.textBaseline = 'middle';
	return pen;
}

/** @param {number} share @returns {string} Only nothing reads 0%, and only everything 100%. */
function percent(share) {
	if (share > 0 && share < 0.00005)
		return '<0.01%';
	return share >= 0.99995 && share < 1 - 1e-9 ? '>99.99%' : `${(100 * share).toFixed(2)}%`;
}

/** @param {number} change in share @returns {string} */
function points(change) {
	return `${change < 0 ? '−' : '+'}${Math.abs(100 * change).toFixed(2)}`;
}

/** @param {number} count @returns {string} */
function grouped(count) {
	return String(count).replace(/\B(?=(\d{3})+$)/g, ',');
}

/** @param {number} seconds @returns {string} */
function duration(seconds) {
	if (seconds < 1e-3)
		return `${Math.round(seconds * 1e6)} µs`;
	return seconds < 1 ? `${(seconds * 1e3).toFixed(1)} ms` : `${seconds.toFixed(2)} s`;
}

/** @param {number} count @param {ProfileEvent} event @returns {string} */
function quantity(count, event) {
	return event.isWait ? duration(count / 1e6)
	                    : `${grouped(count)} sample${count === 1 ? '' : 's'}`;
}

/** @param {Func} func @returns {string} */
function displayName(func) {
	return func.inlined ? `${func.name} (inlined)` : func.name;
}
