"""One module for each source format. After them there is only the info schema."""
