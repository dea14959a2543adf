// Markup whose buttons open nodes. Streamlit's own buttons would read a node's name as Markdown.
export default function ({ parentElement, data, setTriggerValue }) {
    const holder = parentElement.querySelector('div') ?? parentElement.appendChild(document.createElement('div'));
    holder.onclick = ({ target }) => {
        const button = target.closest('button[value]') ?? target.closest('.nodes tr')?.querySelector('button');
        if (button) {
            setTriggerValue('pick', button.value);
        }
    };
    if (holder.markup === data.markup) {
        return;
    }
    const scrolled = holder.firstElementChild?.scrollTop ?? 0;
    const wasUnfolded = holder.querySelector('details.region')?.open ?? false;
    holder.innerHTML = holder.markup = data.markup; // built by markup.py, which escapes all text
    holder.querySelector('details.region')?.toggleAttribute('open', wasUnfolded);
    const list = holder.firstElementChild;
    const row = list.querySelector('.current');
    if (row) {
        const inView = row.offsetTop > scrolled && row.offsetTop + row.offsetHeight < scrolled + list.clientHeight;
        list.scrollTop = inView ? scrolled : row.offsetTop - list.clientHeight / 2;
    }
}
