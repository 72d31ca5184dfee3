"""Tables. pandas reads one into a frame, and these modules decide what its rows and columns mean.

`reader` goes from a table to a data set, and `encoding` treats new rows alike.
"""
