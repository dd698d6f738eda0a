// Reads the data that html.c and tree.c wrote.

const Kind = {
	program: 0,
	own: 1,
	library: 2,
	kernel: 3,
	generated: 4,
	marker: 5
};
const HAS_SIBLING = 1;
const HAS_CHILD = 2;
const RUNS_ON = 4;
const FLAG_BITS = 3;
const WEIGHT_STEPS = 1000;

/** @typedef {{name: string, image: string, kind: number, inlined: boolean}} Func */
/** @typedef {ReturnType<typeof readProfile>} Profile */
/** @typedef {ReturnType<typeof readSide>} Side */
/** @typedef {ReturnType<typeof readEvent>} ProfileEvent */

class Reader {
	/** @param {Uint8Array} text @param {Uint8Array} numbers */
	constructor(text, numbers) {
		this.lines = new TextDecoder('utf-8', {ignoreBOM: true}).decode(text).split('\n');
		this.line = 0;
		this.bytes = numbers;
		this.at = 0;
	}

	/** @returns {string} */
	text() {
		return this.lines[this.line++];
	}

	/** @returns {number} */
	number() {
		const byte = this.bytes[this.at++];
		return byte & 0x80 ? this.restOfNumber(byte) : byte;
	}

	/** @param {number} byte its first @returns {number} */
	restOfNumber(byte) {
		let value = byte & 0x7f;
		for (let scale = 0x80; byte & 0x80; scale *= 0x80) {
			byte = this.bytes[this.at++];
			value += (byte & 0x7f) * scale;
		}
		return value;
	}

	/** @template T @param {(reader: Reader) => T} readItem @returns {T[]} */
	list(readItem) {
		return Array.from({length: this.number()}, () => readItem(this));
	}
}

/** @param {string} id @returns {Promise<Uint8Array>} */
async function inflate(id) {
	const packed = atob(element(id).textContent ?? '');
	const bytes = new Uint8Array(packed.length);
	for (let i = 0; i < bytes.length; i++)
		bytes[i] = packed.charCodeAt(i);
	element(id).remove();

	// @ts-ignore: TypeScript 4.8 does not know DecompressionStream.
	const stream = new Response(bytes).body?.pipeThrough(new DecompressionStream('deflate'));
	return new Uint8Array(await new Response(stream).arrayBuffer());
}

/** @param {Reader} reader */
function readSide(reader) {
	const readCauses = () => reader.list(() => ({name: reader.text(), count: reader.number()}));
	return {
		scope: reader.text(),
		host: reader.text(),
		cpu: reader.text(),
		kernel: reader.text(),
		capture: reader.text(),
		runs: reader.number(),
		start: new Date(reader.number() / 1e3),
		seconds: reader.number() / 1e6,
		samples: reader.number(),
		truncated: reader.number(),
		inExecOrExit: reader.number(),
		lost: reader.number(),
		truncations: readCauses(),
		losses: readCauses(),
		throttles: reader.number(),
		damagedParts: reader.number(),
	};
}

/** @param {Reader} reader */
function readEvent(reader) {
	return {
		name: reader.text(),
		description: reader.text(),
		isWait: reader.number() !== 0,
		count: reader.number(),
		unitMask: reader.number(),
		modes: ['', 'user only', 'kernel only', ''][reader.number()],
	};
}

/** @param {Reader} reader @returns {Func[]} */
function readFunctions(reader) {
	const functions = [{name: 'all', image: '', kind: Kind.program, inlined: false}];
	for (let tag = reader.number(); tag--; tag = reader.number())
		functions.push({
			name: reader.text(),
			image: reader.text(),
			kind: tag >> 1,
			inlined: (tag & 1) !== 0
		});
	return functions;
}

/**
 * A node is a run of frames, each calling the next: `func` from `first[node]` up to
 * `first[node + 1]`. Only its last frame has samples or branches. Nodes are numbered in preorder,
 * so those below `node` are the ones up to `end[node]`.
 * @param {Reader} reader @param {number} functionCount
 */
function readTree(reader, functionCount) {
	// Each frame takes at least a byte, and memory that is never touched costs nothing.
	const limit = reader.bytes.length - reader.at;
	const func = functionCount > 0xffff ? new Uint32Array(limit) : new Uint16Array(limit);
	const first = new Int32Array(limit);
	const parent = new Int32Array(limit);
	const end = new Int32Array(limit);
	/** @type {number[][]} */
	const callees = Array.from({length: functionCount}, () => [0]);
	let size = 1;
	let frames = 1;

	// Until a node is complete, `end` holds whether a sibling follows it.
	end[0] = HAS_SIBLING;
	first[1] = frames;
	for (let open = reader.number() ? 0 : -1; open >= 0;) {
		let node = size++;
		let token = RUNS_ON;
		for (let latest = func[first[open + 1] - 1]; token & RUNS_ON;
		     func[frames++] = latest) {
			const known = callees[latest];
			token = reader.number();
			latest = known[token >> FLAG_BITS || known.push(reader.number()) - 1];
		}
		first[size] = frames;
		parent[node] = open;
		end[node] = token & HAS_SIBLING;
		if (token & HAS_CHILD) {
			open = node;
			continue;
		}
		for (; !end[node]; node = parent[node])
			end[node] = size;
		end[node] = size;
		open = node ? parent[node] : -1;
	}
	end[0] = size;
	return {size, func, first, parent, end};
}

/**
 * A context is the rows of one side, event, thread and stretch of time.
 * @param {Reader} reader
 */
function readRows(reader) {
	let size = 0;
	const contexts = reader.list(() => ({
					     side: reader.number(),
					     event: reader.number(),
					     thread: reader.number(),
					     bucket: reader.number(),
					     first: size,
					     end: size += reader.number(),
					     weight: 0,
				     }));
	const node = new Int32Array(size);
	const count = new Float64Array(size);
	const weight = new Float64Array(size);

	// A call for each context, so that the engine compiles each loop once and keeps it.
	contexts.forEach(({first, end}) => {
		for (let row = first, previous = 0; row < end; row++)
			node[row] = previous += reader.number();
	});
	contexts.forEach(({first, end}) => {
		for (let row = first; row < end; row++)
			count[row] = reader.number();
	});
	contexts.forEach(context => {
		let sum = 0;
		for (let row = context.first; row < context.end; row++) {
			const code = reader.number();
			const steps = code >> 1 ^ -(code & 1);
			sum += weight[row] =
				steps ? count[row] * Math.exp(steps / WEIGHT_STEPS) : count[row];
		}
		context.weight = sum;
	});
	return {contexts, node, count, weight};
}

/** @param {Reader} reader */
function readProfile(reader) {
	const specification = reader.text();
	const sides = reader.list(readSide);
	const events = reader.list(readEvent);
	const threads = reader.list(() => ({name: reader.text(), tid: reader.number()}));
	const functions = readFunctions(reader);
	const tree = readTree(reader, functions.length);
	const buckets = reader.number();

	threads.push({name: 'unknown thread', tid: 0});
	return {
		specification,
		sides,
		events,
		threads,
		functions,
		tree,
		buckets,
		rows: readRows(reader)
	};
}
