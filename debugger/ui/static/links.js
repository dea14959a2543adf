// Markup whose buttons open nodes. Streamlit's own buttons would read a node's name as Markdown.
export default function ({ parentElement, data, setTriggerValue }) {
    const holder = parentElement.querySelector('div') ?? parentElement.appendChild(document.createElement('div'));
    holder.innerHTML = data.markup; // built by markup.py, which escapes all text
    holder.onclick = ({ target }) => {
        const button = target.closest('button[value]');
        if (button) {
            setTriggerValue('pick', button.value);
        }
    };
}
