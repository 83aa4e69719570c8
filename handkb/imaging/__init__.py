"""Reading photos and cutting crops from them."""
