// What was recorded, and how far to trust it.

/** From this share of lost or truncated samples on, the figure is shown as a warning. */
const WORRYING_SHARE = 0.005;

/** @param {Side} side @returns {string[][]} */
function factsOf(side) {
	const counts = [
		...side.truncations.map(({name, count}) => ({name: `truncated: ${name}`, count})),
		...side.losses.map(({name, count}) => ({name: `lost: ${name}`, count})),
		{name: 'times throttled', count: side.throttles},
		{name: 'damaged parts', count: side.damagedParts},
	];
	return [
		['recorded', side.scope],
		['runs', String(side.runs)],
		['host', side.host],
		['kernel', side.kernel],
		['capture', side.capture],
		...counts.filter(({count}) => count).map(({name, count}) => [name, grouped(count)]),
	].filter(([, value]) => value);
}

/** @param {Profile} profile */
function showHeader({sides, specification}) {
	const [side] = sides;
	const inOrder = [...sides].reverse();
	/** @param {string} id @param {(side: Side) => string} textOf @param {string} className */
	const figure = (id, textOf, className) => Object.assign(
		make('div', 'muted', make('b', className, inOrder.map(textOf).join(' → ')), id),
		{id});
	/** @param {string} id @param {(side: Side) => number} shareOf */
	const trouble = (id, shareOf) =>
		figure(id, each => percent(shareOf(each)),
	               sides.some(each => shareOf(each) >= WORRYING_SHARE) ? 'bad' : 'good');
	const title = side.scope.replace(/^command /, '') || 'profile';

	document.title = `${title} · opwalk`;
	element('title').textContent = title;
	element('subtitle').textContent = [
		specification,
		...side.seconds ? [duration(side.seconds), side.start.toLocaleString([], {dateStyle: 'medium', timeStyle: 'short'})] : [],
		side.cpu,
	].filter(Boolean).join(' · ');
	element('health').append(
		figure('samples', ({samples}) => grouped(samples), 'plain'),
		trouble('truncated', ({truncated, samples}) => truncated / samples),
		trouble('lost', ({lost, samples}) => lost / (samples + lost)));
	inOrder.forEach(
		(each, index) => element('facts').append(
			make('h2', '', sides.length > 1 ? ['Before', 'After'][index] : 'Recording'),
			definitions(factsOf(each))));
}
