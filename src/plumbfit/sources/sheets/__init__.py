"""Files that people lay out by hand: text files and workbooks."""
