"""What figures and tables share on their way into a paper: sizes, text, LaTeX and files."""
